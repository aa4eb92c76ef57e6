package initrd

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// diskBuses are the buses that can lead to a disk.
var diskBuses = []string{"acpi", "platform", "pci", "virtio", "vmbus", "xen", "scsi", "usb"}

// loader loads drivers as devices need them.
type loader struct {
	sys     string
	drivers []Driver
	insert  func(module string) error

	seen   map[string]bool // modalias files that have been read
	wanted []bool          // by driver
	tried  map[string]bool // modules
	loaded []string        // for report
}

func newLoader(sys string, drivers []Driver, insert func(module string) error) *loader {
	return &loader{
		sys: sys, drivers: drivers, insert: insert,
		seen: map[string]bool{}, wanted: make([]bool, len(drivers)), tried: map[string]bool{},
	}
}

// next loads one driver that a device needs, and reports whether there was
// one. Going one at a time lets the search stop as soon as the root is there;
// udev loads the rest later, in parallel with other work.
func (l *loader) next() bool {
	l.scan()
	for i, d := range l.drivers {
		if l.wanted[i] && l.load(d) {
			return true
		}
	}
	return false
}

// onServer reports whether a device that has been seen needs a server's driver.
func (l *loader) onServer() bool {
	l.scan()
	for i, d := range l.drivers {
		if l.wanted[i] && d.Server {
			return true
		}
	}
	return false
}

// request loads the drivers for an alias that no device has.
func (l *loader) request(alias string) {
	for _, d := range l.drivers {
		if d.matches(alias) {
			l.load(d)
		}
	}
}

// scan notes which drivers new devices need.
func (l *loader) scan() {
	for _, bus := range diskBuses {
		dir := filepath.Join(l.sys, "bus", bus, "devices")
		devices, _ := os.ReadDir(dir) // a bus appears only once its module is loaded
		for _, device := range devices {
			file := filepath.Join(dir, device.Name(), "modalias")
			if l.seen[file] {
				continue
			}
			alias, err := readAttribute(file)
			if err != nil {
				continue
			}
			l.seen[file] = true
			for i, d := range l.drivers {
				l.wanted[i] = l.wanted[i] || d.matches(alias)
			}
		}
	}
}

// load reports whether any of the driver's modules was new. A module that fails
// is only noted: it may be an optional one, such as a checksum for another CPU.
func (l *loader) load(d Driver) (progress bool) {
	for _, module := range d.Modules {
		if l.tried[module] {
			continue
		}
		l.tried[module], progress = true, true
		if err := l.insert(module); err != nil {
			module = fmt.Sprintf("%s (failed: %v)", module, err)
		}
		l.loaded = append(l.loaded, module)
	}
	return progress
}

func (l *loader) report() string {
	return "  modules loaded: " + cmp.Or(strings.Join(l.loaded, ", "), "none")
}

func (d Driver) matches(alias string) bool {
	return slices.ContainsFunc(d.Aliases, func(pattern string) bool {
		// Most patterns differ early, and Match would still read them to the end.
		if i := strings.IndexAny(pattern, `*?[\`); i > 0 && !strings.HasPrefix(alias, pattern[:i]) {
			return false
		}
		ok, _ := path.Match(pattern, alias)
		return ok
	})
}

func readAttribute(elem ...string) (string, error) {
	raw, err := os.ReadFile(filepath.Join(elem...))
	return strings.TrimSpace(string(raw)), err
}
