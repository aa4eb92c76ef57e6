package userdata

import (
	"strings"
	"testing"
)

func TestScriptAfterWrite(t *testing.T) {
	for script, want := range map[string]string{
		"pre\njoin && echo ok > /run/done\npost\n":                "post\n",
		"rm -f /run/done\njoin && echo ok >>'/run/done'; post":    "post",
		"if join; then\necho ok >\"/run//done\"\nfi\npost\n":      "post\n",
		"join && echo ok | /usr/bin/tee /run/done\n# why\npost\n": "post\n",
		"join && 'touch' '/run/done'\n":                           "",
		"join && cat >/run/done <<END\nok\nEND\npost\n":           "post\n",
		": >/run/done; rm /run/done\njoin && : >/run/done\npost":  "post",
		"join && : >/run/done\npost\nfi\n":                        "post\nfi\n",
	} {
		if rest, found := ScriptAfterWrite(script, "/run/done"); !found || rest != want {
			t.Errorf("%q: got %q, %v, want %q", script, rest, found, want)
		}
	}
	for _, script := range []string{
		"true # > /run/done",
		"echo 'a > /run/done'",
		"cat <<END\necho > /run/done\nEND\n",
		"test -e /run/done; cat </run/done",
		"echo > /run/done.not; echo > \"$ROOT\"/run/done",
		"mark() { echo > /run/done; }\njoin && mark",
		"fi\necho > /run/done",
	} {
		if rest, found := ScriptAfterWrite(script, "/run/done"); found {
			t.Errorf("%q: found a write, with %q after it", script, rest)
		}
	}
}

func TestScriptAssigns(t *testing.T) {
	for script, want := range map[string]bool{
		"#!/bin/bash\nif [[ -n $A ]]; then B=; fi\nFILE=\"/etc/x\"\n": true,
		"export FILE=/etc/x":      true,
		"# FILE=/etc/x":           false,
		"echo FILE=/etc/x":        false,
		"FILE=/etc/x.bak B=(a b)": false,
	} {
		if got := scriptAssigns(script, "/etc/x"); got != want {
			t.Errorf("%q: got %v", script, got)
		}
	}
}

func FuzzScriptAfterWrite(f *testing.F) {
	f.Add("a && b >/run/done\nc <<E\nE\n\xff (")
	f.Fuzz(func(t *testing.T, script string) {
		if rest, _ := ScriptAfterWrite(script, "/run/done"); !strings.HasSuffix(script, rest) {
			t.Errorf("%q is not the end of %q", rest, script)
		}
	})
}
