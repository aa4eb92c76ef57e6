package systemd

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSplitArgsUndoesQuoteArgs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("a=- \t\"'\\$`é%")
	for range 2000 {
		args := make([]string, 1+random.IntN(4))
		for i := range args {
			for range random.IntN(6) {
				args[i] += string(alphabet[random.IntN(len(alphabet))])
			}
		}
		// Once for the file, and once for ExecStart.
		if got := SplitArgs(SplitArgs(QuoteArgs(args))[0]); !slices.Equal(got, args) {
			t.Fatalf("%q came back as %q", args, got)
		}
	}
}
