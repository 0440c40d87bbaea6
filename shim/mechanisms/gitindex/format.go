package gitindex

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"slices"
)

// An objectFormat is the hash that names a repository's objects and ends its index.
type objectFormat struct {
	hashSize int
	newHash  func() hash.Hash
}

var objectFormats = []objectFormat{{sha1.Size, sha1.New}, {sha256.Size, sha256.New}}

var errMalformed = errors.New("not an index of a known format")

const (
	headerSize          = 12
	extensionHeaderSize = 8
	flagsSize           = 2
	extendedFlag        = 0x4000
	nameLengthMask      = 0xfff
	// bufferSize is also the limit on the length of a name.
	bufferSize = 32 << 10
)

// split separates an index from the checksum at its end.
func (f objectFormat) split(index *io.SectionReader) (body io.Reader, checksum []byte, err error) {
	size := index.Size() - int64(f.hashSize)
	if size < headerSize {
		return nil, nil, errMalformed
	}
	checksum = make([]byte, f.hashSize)
	_, err = index.ReadAt(checksum, size)
	return io.NewSectionReader(index, 0, size), checksum, err
}

// verify returns the hash of an index. A damaged index must not get a good
// checksum from us, so that has to match, unless index.skipHash left it zero.
func (f objectFormat) verify(index *io.SectionReader) ([]byte, error) {
	body, checksum, err := f.split(index)
	if err != nil {
		return nil, err
	}
	h := f.newHash()
	if _, err := io.Copy(h, body); err != nil {
		return nil, err
	}
	digest := h.Sum(nil)
	if !isZero(checksum) && !bytes.Equal(checksum, digest) {
		return nil, errMalformed
	}
	return digest, nil
}

func isZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}

// scan is [objectFormat.scanBody] for a whole index.
func (f objectFormat) scan(index *io.SectionReader, out io.Writer, visit func(*entry) error) error {
	body, _, err := f.split(index)
	if err != nil {
		return err
	}
	return f.scanBody(body, out, visit)
}

// scanBody copies body to out. On the way it shows each entry to visit, which
// may change its stat data but must not keep it.
func (f objectFormat) scanBody(body io.Reader, out io.Writer, visit func(*entry) error) error {
	s := scanner{in: bufio.NewReaderSize(body, bufferSize), out: bufio.NewWriterSize(out, bufferSize), hashSize: f.hashSize}
	err := s.copyEntries(visit)
	if err == nil {
		err = s.copyExtensions()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
		return errMalformed
	}
	if err != nil {
		return err
	}
	return s.out.Flush()
}

type scanner struct {
	in       *bufio.Reader
	out      *bufio.Writer
	hashSize int
	version  uint32
	entry
}

// take moves the next n bytes to the end of s.raw, and returns them.
func (s *scanner) take(n int) ([]byte, error) {
	data, err := s.in.Peek(n)
	if err != nil {
		return nil, err
	}
	s.raw = append(s.raw, data...)
	_, err = s.in.Discard(n)
	return s.raw[len(s.raw)-n:], err
}

// emit passes on what has been taken.
func (s *scanner) emit() error {
	_, err := s.out.Write(s.raw)
	s.raw = s.raw[:0]
	return err
}

func (s *scanner) copyHeader() (entries int, err error) {
	header, err := s.take(headerSize)
	if err != nil {
		return 0, err
	}
	s.version = binary.BigEndian.Uint32(header[4:])
	if string(header[:4]) != "DIRC" || s.version < 2 || s.version > 4 {
		return 0, errMalformed
	}
	entries = int(binary.BigEndian.Uint32(header[8:]))
	return entries, s.emit()
}

func (s *scanner) copyEntries(visit func(*entry) error) error {
	entries, err := s.copyHeader()
	for ; err == nil && s.number < entries; s.number++ {
		if err = s.takeEntry(); err == nil {
			err = visit(&s.entry)
		}
		if err == nil {
			err = s.emit()
		}
	}
	return err
}

func (s *scanner) takeEntry() error {
	flags, err := s.takeFixedFields()
	if err != nil {
		return err
	}
	if s.version == 4 {
		err = s.takeCompressedName()
	} else {
		err = s.takePaddedName()
	}
	if err == nil && (len(s.name) == 0 || len(s.name) > bufferSize || min(len(s.name), nameLengthMask) != int(flags&nameLengthMask)) {
		return errMalformed
	}
	return err
}

func (s *scanner) takeFixedFields() (flags uint16, err error) {
	fixed, err := s.take(statSize + s.hashSize + flagsSize)
	if err != nil {
		return 0, err
	}
	if flags = binary.BigEndian.Uint16(fixed[len(fixed)-flagsSize:]); flags&extendedFlag != 0 {
		_, err = s.take(flagsSize)
	}
	return flags, err
}

// takeName reads the rest of a name that starts with keep bytes of the last one.
func (s *scanner) takeName(keep int) error {
	rest, err := s.in.ReadSlice(0)
	if err == nil {
		s.raw = append(s.raw, rest...)
		s.name = append(s.name[:keep], rest[:len(rest)-1]...)
	}
	return err
}

func (s *scanner) takePaddedName() error {
	if err := s.takeName(0); err != nil {
		return err
	}
	padding, err := s.take((8 - len(s.raw)%8) % 8)
	if !isZero(padding) {
		return errMalformed
	}
	return err
}

// takeCompressedName starts with how much to drop from the last name. That number
// is encoded like an offset in a pack: https://git-scm.com/docs/gitformat-pack.
func (s *scanner) takeCompressedName() error {
	const more = 0x80
	for drop := 0; ; drop = (drop + 1) << 7 {
		digit, err := s.take(1)
		if err != nil {
			return err
		}
		if drop += int(digit[0] &^ more); drop > len(s.name) {
			return errMalformed
		}
		if digit[0]&more == 0 {
			return s.takeName(len(s.name) - drop)
		}
	}
}

// copyExtensions changes none of them. Some hold offsets of entries, but no entry moves.
func (s *scanner) copyExtensions() error {
	for {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		if err := s.copyExtension(); err != nil {
			return err
		}
	}
}

func (s *scanner) copyExtension() error {
	header, err := s.take(extensionHeaderSize)
	if err != nil {
		return err
	}
	isOptional, marksSparseIndex := 'A' <= header[0] && header[0] <= 'Z', string(header[:4]) == "sdir"
	if !isOptional && !marksSparseIndex {
		return errMalformed
	}
	size := int64(binary.BigEndian.Uint32(header[4:]))
	if err = s.emit(); err == nil {
		_, err = io.CopyN(s.out, s.in, size)
	}
	return err
}
