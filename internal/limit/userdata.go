package limit

import (
	"fmt"
	"io"
	"os"
)

// userData is the size of the largest user data, or other file or response that a platform gives a node.
const userData = 16 << 20

// ErrUserData is the error for user data that is too large.
var ErrUserData = fmt.Errorf("it is larger than %d MiB", userData>>20)

// ReadUserData is io.ReadAll for user data.
func ReadUserData(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, userData+1))
	if len(data) > userData {
		return nil, ErrUserData
	}
	return data, err
}

// ReadUserDataFile is os.ReadFile for user data.
func ReadUserDataFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadUserData(f)
}
