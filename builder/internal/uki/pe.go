package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// The structures here are those of Microsoft's "PE Format".

type dosHeader struct {
	Magic    [2]byte
	_        [58]byte
	PEOffset uint32
}

// peHeaders are the headers of a PE32+ image that come before its section table.
type peHeaders struct {
	Signature [4]byte
	File      pe.FileHeader
	Optional  pe.OptionalHeader64
}

const pe32Plus = 0x20b

type peImage struct {
	offset   uint32 // of the headers
	headers  peHeaders
	sections []pe.SectionHeader32
}

type section struct {
	name string
	data []byte
}

// parsePE reads an image's headers, and checks that its sections lie within it.
func parsePE(image []byte) (*peImage, error) {
	var dos dosHeader
	_, err := binary.Decode(image, binary.LittleEndian, &dos)
	if err != nil || string(dos.Magic[:]) != "MZ" || int64(dos.PEOffset) > int64(len(image)) {
		return nil, errors.New("not an EFI binary")
	}
	p := &peImage{offset: dos.PEOffset}
	h, r := &p.headers, bytes.NewReader(image[p.offset:])
	if binary.Read(r, binary.LittleEndian, h) != nil || string(h.Signature[:]) != "PE\x00\x00" ||
		h.Optional.Magic != pe32Plus || int(h.File.SizeOfOptionalHeader) != binary.Size(h.Optional) {
		return nil, errors.New("not a 64-bit EFI binary")
	}
	p.sections = make([]pe.SectionHeader32, h.File.NumberOfSections)
	if binary.Read(r, binary.LittleEndian, p.sections) != nil || int64(h.Optional.SizeOfHeaders) > int64(len(image)) {
		return nil, errors.New("the headers are truncated")
	}
	for _, s := range p.sections {
		if int64(s.PointerToRawData)+int64(s.SizeOfRawData) > int64(len(image)) {
			return nil, fmt.Errorf("the section %q is truncated", sectionName(s))
		}
	}
	return p, nil
}

// The sizes of the two fields that a signature leaves out.
const checksumSize, directorySize = 4, 8

func (p *peImage) headersEnd() int64 { return int64(p.offset) + int64(binary.Size(p.headers)) }

func (p *peImage) checksumAt() int64 {
	const inOptionalHeader = 64
	return p.headersEnd() - int64(binary.Size(p.headers.Optional)) + inOptionalHeader
}

// certificates says where the signature is, and certificatesAt where that is stored.
func (p *peImage) certificates() *pe.DataDirectory {
	return &p.headers.Optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY]
}

func (p *peImage) certificatesAt() int64 {
	return p.headersEnd() - int64(len(p.headers.Optional.DataDirectory)-pe.IMAGE_DIRECTORY_ENTRY_SECURITY)*directorySize
}

func sectionName(s pe.SectionHeader32) string { return string(bytes.TrimRight(s.Name[:], "\x00")) }

// sectionData returns a section of the image, without its padding.
func sectionData(image []byte, s pe.SectionHeader32) []byte {
	return image[s.PointerToRawData:][:min(s.VirtualSize, s.SizeOfRawData)]
}

// find returns the index of the named section, or -1.
func (p *peImage) find(name string) int {
	return slices.IndexFunc(p.sections, func(s pe.SectionHeader32) bool { return sectionName(s) == name })
}

// appendSections returns stub with more sections. They follow one another with
// no gap and nothing after them, so that Authenticode covers every byte; a
// signature or symbol table that the stub had is dropped.
func appendSections(stub []byte, machine uint16, added []section) ([]byte, error) {
	p, err := parsePE(stub)
	if err != nil {
		return nil, err
	}
	if err := p.validateStub(machine, added); err != nil {
		return nil, err
	}
	file, opt := &p.headers.File, &p.headers.Optional
	end, address := int64(opt.SizeOfHeaders), int64(opt.SizeOfImage)
	for _, s := range p.sections {
		end = max(end, int64(s.PointerToRawData)+int64(s.SizeOfRawData))
		address = max(address, int64(s.VirtualAddress)+int64(s.VirtualSize))
	}
	if end%int64(opt.FileAlignment) != 0 {
		return nil, errors.New("its last section is not aligned")
	}
	address = roundUp(address, opt.SectionAlignment)
	parts := [][]byte{stub[:end]}
	for _, s := range added {
		size := int64(len(s.data))
		if size == 0 {
			return nil, fmt.Errorf("there is nothing to put in the section %s", s.name)
		}
		padded := roundUp(size, opt.FileAlignment)
		h := pe.SectionHeader32{
			VirtualAddress: uint32(address), VirtualSize: uint32(size),
			PointerToRawData: uint32(end), SizeOfRawData: uint32(padded),
			Characteristics: pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ,
		}
		copy(h.Name[:], s.name)
		p.sections = append(p.sections, h)
		parts = append(parts, s.data, make([]byte, padded-size))
		opt.SizeOfInitializedData += h.SizeOfRawData
		end, address = end+padded, roundUp(address+size, opt.SectionAlignment)
	}
	if max(end, address) > math.MaxUint32 {
		return nil, errors.New("the result would be over 4 GiB")
	}
	file.NumberOfSections = uint16(len(p.sections))
	file.PointerToSymbolTable, file.NumberOfSymbols = 0, 0
	opt.SizeOfImage = uint32(address)
	opt.CheckSum = 0
	*p.certificates() = pe.DataDirectory{}

	image := slices.Concat(parts...)
	n, err := binary.Encode(image[p.offset:], binary.LittleEndian, p.headers)
	if err != nil {
		return nil, err
	}
	if _, err := binary.Encode(image[int(p.offset)+n:], binary.LittleEndian, p.sections); err != nil {
		return nil, err
	}
	p.setChecksum(image)
	return image, nil
}

func (p *peImage) validateStub(machine uint16, added []section) error {
	opt := &p.headers.Optional
	if got := p.headers.File.Machine; got != machine {
		return fmt.Errorf("it is for another architecture (machine type %#x, not %#x)", got, machine)
	}
	if opt.FileAlignment < 512 || opt.FileAlignment > 1<<16 || opt.SectionAlignment < opt.FileAlignment {
		return fmt.Errorf("its alignments of %d and %d bytes are not valid", opt.FileAlignment, opt.SectionAlignment)
	}
	tableEnd := p.headersEnd() + int64((len(p.sections)+len(added))*binary.Size(pe.SectionHeader32{}))
	if tableEnd > int64(opt.SizeOfHeaders) {
		return fmt.Errorf("its headers have no room for %d more sections", len(added))
	}
	for _, s := range added {
		if p.find(s.name) >= 0 {
			return fmt.Errorf("it has a section %s already", s.name)
		}
	}
	return nil
}

func roundUp(n int64, unit uint32) int64 { return (n + int64(unit) - 1) / int64(unit) * int64(unit) }
