package layers

import "testing"

func TestSearcherFindsWhatSpansWrites(t *testing.T) {
	s := &searcher{want: []byte("needle")}
	for _, chunk := range []string{"hay ne", "ed", "l"} {
		_, _ = s.Write([]byte(chunk))
	}
	if s.found {
		t.Error("found a part")
	}
	_, _ = s.Write([]byte("e hay"))
	if !s.found {
		t.Error("missed the whole")
	}
}
