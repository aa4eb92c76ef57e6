package format

import "os"

// AppendRefcounts writes the reference counts of a qcow2 file that has some clusters after its header.
func AppendRefcounts(f *os.File, clusters int64) (tableOffset uint64, tableClusters uint32) {
	return (&qcowWriter{file: f, end: (1 + clusters) * qcowCluster}).appendRefcounts()
}
