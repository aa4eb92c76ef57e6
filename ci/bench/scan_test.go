//go:build bench && linux

package bench_test

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/testenv"
)

const records = 100_000

// scan matches the stock worker with made-up records that have the shape of Debian's.
func (b *bench) scan(t *testing.T) {
	dir := t.TempDir()
	size := b.writeRecords(t, dir)
	var report builder.ScanReport
	for range *rounds {
		for _, data := range []struct{ name, path string }{{"a zip archive", "/all.zip"}, {"a directory", "/records"}} {
			// The exit status is 1, since there are fixes.
			seconds, out := timed(t, "sh", "-c", `command time -q -f %M -o "$0" "$@"; [ $? = 1 ]`, dir+"/peak",
				testenv.Path(t, "bin/nodebake"), "scan", b.stock.Raw, "--json", "--advisories", dir+data.path)
			check(t, json.Unmarshal([]byte(out), &report))
			if report.Data[0].Records != records || len(report.Findings) == 0 {
				t.Fatalf("%d findings in %+v", len(report.Findings), report.Data)
			}
			kib, err := strconv.ParseFloat(strings.TrimSpace(read(t, dir+"/peak")), 64)
			check(t, err)
			b.record(t, row{name: "Scan with 100,000 records in " + data.name, unit: "s", limit: 5, target: "under 5 s"}, seconds)
			b.record(t, row{name: "Peak memory with " + data.name, unit: "MB", limit: 300, target: "under 300 MB"}, kib*1024/mb)
		}
	}
	b.note("The records have %d MB of JSON, and give %d findings.", size/mb, len(report.Findings))
}

// writeRecords writes all.zip and the directory records, and returns the size of their JSON.
// Of 20 records, 3 are the kernel's, 1 is for another of the image's packages, 2 are Go's, and the rest are for other packages.
func (b *bench) writeRecords(t *testing.T, dir string) (size int) {
	file, err := os.Create(dir + "/all.zip")
	check(t, err)
	archive, random := zip.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	check(t, os.Mkdir(dir+"/records", 0o755))
	for i := range records {
		var r fakeosv.Record
		switch kind := i % 20; {
		case kind < 3:
			r = debianRecord(random, i, "linux", "6.12.", 120)
		case kind < 4:
			p := b.stock.Manifest.Packages[random.IntN(len(b.stock.Manifest.Packages))]
			r = debianRecord(random, i, cmp.Or(p.Source, p.Name), "1.", 20)
		case kind < 6:
			module := fmt.Sprint("example.com/module", i)
			if i%200 == 4 {
				module = "stdlib"
			}
			r = fakeosv.Record{ID: fmt.Sprint("GO-2026-", i), Affected: []fakeosv.Affected{fakeosv.Until("Go", module, fmt.Sprintf("1.%d.1", random.IntN(30)))}}
		default:
			r = debianRecord(random, i, fmt.Sprint("package", random.IntN(5000)), "1.", 20)
		}
		for range 100 {
			r.Details += strconv.FormatUint(random.Uint64N(3000)*7919, 36) + " "
		}
		r.Modified = time.Now().UTC().Format(time.RFC3339Nano)
		data := r.JSON()
		size += len(data)
		member, err := archive.Create(r.ID + ".json")
		check(t, err)
		_, err = member.Write(data)
		check(t, err)
		check(t, os.WriteFile(dir+"/records/"+r.ID+".json", data, 0o644))
	}
	check(t, archive.Close())
	check(t, file.Close())
	return size
}

// debianRecord covers four releases, and lists some affected versions for each. One in ten has no fix.
func debianRecord(random *rand.Rand, number int, source, series string, versions int) fakeosv.Record {
	cve := fmt.Sprint("CVE-2026-", number)
	r := fakeosv.Record{
		ID: "DEBIAN-" + cve, Upstream: []string{cve},
		Severity: []fakeosv.Severity{{Type: "CVSS_V3", Score: "CVSS:3.1/AV:L/AC:L/PR:L/UI:N/S:U/C:N/I:N/A:H"}},
	}
	fixed := fmt.Sprintf("%s%d-1", series, versions+random.IntN(10))
	if random.IntN(10) == 0 {
		fixed = ""
	}
	for release := 11; release <= 14; release++ {
		a := fakeosv.Until(fmt.Sprint("Debian:", release), source, fixed)
		for v := range versions {
			a.Versions = append(a.Versions, fmt.Sprintf("%s%d-1~deb%du%d", series, v, release, random.IntN(3)+1))
		}
		a.EcosystemSpecific = json.RawMessage(`{"urgency": "not yet assigned"}`)
		r.Affected = append(r.Affected, a)
	}
	return r
}
