package lazyregexp

import (
	"os"
	"testing"
)

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func TestOnlyATestBinaryCompilesAtOnce(t *testing.T) {
	if !panics(func() { New("(") }) {
		t.Error("a test binary accepts an invalid expression")
	}

	args := os.Args
	t.Cleanup(func() { os.Args = args })
	os.Args = []string{"nodebake-agent"}
	digits := New(`\d+`)
	if digits.compiled != nil {
		t.Error("it was compiled before its first use")
	}
	if got := digits.FindString("eth10"); got != "10" {
		t.Errorf("it found %q in eth10", got)
	}
}
