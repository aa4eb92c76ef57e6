package lazydisk

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
)

// These are from the NBD project's doc/proto.md. The server has the fixed newstyle negotiation and simple replies.
const (
	helloMagic       = 0x4e42444d41474943
	optionMagic      = 0x49484156454f5054
	optionReplyMagic = 0x3e889045565a9
	requestMagic     = 0x25609513
	replyMagic       = 0x67446698

	fixedNewstyle = 1
	hasFlags      = 1

	optionGo         = 7
	replyAck         = 1
	replyInfo        = 3
	replyUnsupported = 1<<31 + 1

	commandRead       = 0
	commandWrite      = 1
	commandDisconnect = 2

	errIO      = 5
	errInvalid = 22

	maxPayload = 32 << 20
)

type request struct {
	Magic          uint32
	Flags, Command uint16
	Cookie, Offset uint64
	Length         uint32
}

// Serve takes one client after another, until the listener is closed and the last client has left.
func (d *Disk) Serve(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		// A client learns of an error by the closed connection.
		if d.negotiate(conn) == nil {
			d.transmit(conn)
		}
		conn.Close()
	}
}

func pack(fields ...any) (data []byte) {
	for _, field := range fields {
		data, _ = binary.Append(data, binary.BigEndian, field) // each has a fixed size
	}
	return data
}

func (d *Disk) negotiate(conn net.Conn) error {
	if _, err := conn.Write(pack(uint64(helloMagic), uint64(optionMagic), uint16(fixedNewstyle))); err != nil {
		return err
	}
	var clientFlags uint32
	if err := binary.Read(conn, binary.BigEndian, &clientFlags); err != nil {
		return err
	}
	for {
		var option struct {
			Magic        uint64
			Kind, Length uint32
		}
		if err := binary.Read(conn, binary.BigEndian, &option); err != nil {
			return err
		}
		if option.Magic != optionMagic {
			return errors.New("the client does not speak NBD")
		}
		if _, err := io.CopyN(io.Discard, conn, int64(option.Length)); err != nil {
			return err
		}
		reply := func(kind uint32, data []byte) []byte {
			return pack(uint64(optionReplyMagic), option.Kind, kind, uint32(len(data)), data)
		}
		if option.Kind == optionGo {
			const infoExport = 0
			_, err := conn.Write(append(reply(replyInfo, pack(uint16(infoExport), d.size, uint16(hasFlags))), reply(replyAck, nil)...))
			return err
		}
		if _, err := conn.Write(reply(replyUnsupported, nil)); err != nil {
			return err
		}
	}
}

// transmit serves requests concurrently, so that a cold block holds up no other.
func (d *Disk) transmit(conn net.Conn) {
	var pending sync.WaitGroup
	defer pending.Wait()
	var sending sync.Mutex
	for {
		var r request
		if binary.Read(conn, binary.BigEndian, &r) != nil || r.Magic != requestMagic || r.Length > maxPayload || r.Command == commandDisconnect {
			return
		}
		data := make([]byte, r.Length)
		if r.Command == commandWrite {
			if _, err := io.ReadFull(conn, data); err != nil {
				return
			}
		}
		pending.Go(func() {
			code := d.execute(r, data)
			reply := net.Buffers{pack(uint32(replyMagic), code, r.Cookie)}
			if code == 0 && r.Command == commandRead {
				reply = append(reply, data)
			}
			sending.Lock()
			defer sending.Unlock()
			_, _ = reply.WriteTo(conn) // if the client has gone, the next read fails too
		})
	}
}

// execute returns NBD's error code.
func (d *Disk) execute(r request, data []byte) uint32 {
	if r.Offset > uint64(d.size) || uint64(r.Length) > uint64(d.size)-r.Offset {
		return errInvalid
	}
	var err error
	switch r.Command {
	case commandRead:
		err = d.read(data, int64(r.Offset))
	case commandWrite:
		err = d.write(data, int64(r.Offset))
	default:
		return errInvalid
	}
	if err != nil {
		return errIO
	}
	return 0
}
