package uki

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// cpioHeader is a "newc" header, from the kernel's
// Documentation/driver-api/early-userspace/buffer-format.rst. It is stored in
// hexadecimal, after cpioMagic and before the name.
type cpioHeader struct {
	Inode, Mode, UID, GID, Links, ModTime, Size uint32
	DevMajor, DevMinor, NodeMajor, NodeMinor    uint32
	NameSize, Checksum                          uint32
}

const (
	cpioMagic   = "070701"
	cpioTrailer = "TRAILER!!!"
	cpioAlign   = 4
	maxPath     = 4096

	modeCharDevice = 0o020000
	modeDir        = 0o040000
	modeFile       = 0o100000
)

// member is an entry of an archive. Its owner is root.
type member struct {
	path         string
	mode         uint32
	major, minor uint32
	data         []byte
}

func writeCPIO(members []member) ([]byte, error) {
	var archive []byte
	pad := func() { archive = append(archive, make([]byte, -len(archive)&(cpioAlign-1))...) }
	for i, m := range append(members[:len(members):len(members)], member{path: cpioTrailer}) {
		name := strings.TrimPrefix(m.path, "/") + "\x00"
		header, err := binary.Append(nil, binary.BigEndian, cpioHeader{
			Inode: uint32(i + 1), Mode: m.mode, Links: 1, ModTime: tree.Epoch, Size: uint32(len(m.data)),
			NodeMajor: m.major, NodeMinor: m.minor, NameSize: uint32(len(name)),
		})
		if err != nil {
			return nil, err
		}
		archive = fmt.Appendf(archive, "%s%X%s", cpioMagic, header, name)
		pad()
		archive = append(archive, m.data...)
		pad()
	}
	return archive, nil
}

// readCPIO calls visit for each member, with its absolute path and its content.
func readCPIO(r io.Reader, visit func(path string, content io.Reader) error) error {
	for {
		var h cpioHeader
		text := make([]byte, len(cpioMagic)+hex.EncodedLen(binary.Size(h)))
		if _, err := io.ReadFull(r, text); err != nil {
			return fmt.Errorf("the archive is truncated: %w", err)
		}
		digits, ok := bytes.CutPrefix(text, []byte(cpioMagic))
		if !ok || binary.Read(hex.NewDecoder(bytes.NewReader(digits)), binary.BigEndian, &h) != nil ||
			h.NameSize == 0 || h.NameSize > maxPath {
			return errors.New("a cpio header is corrupt")
		}
		padded := make([]byte, roundUp(int64(len(text))+int64(h.NameSize), cpioAlign)-int64(len(text)))
		if _, err := io.ReadFull(r, padded); err != nil {
			return fmt.Errorf("the archive is truncated: %w", err)
		}
		name := string(padded[:h.NameSize-1])
		if name == cpioTrailer {
			return nil
		}
		rest := io.LimitReader(r, roundUp(int64(h.Size), cpioAlign))
		if err := visit("/"+name, io.LimitReader(rest, int64(h.Size))); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, rest); err != nil {
			return err
		}
	}
}
