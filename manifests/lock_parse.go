package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	conflictMarker = lazyregexp.New(`(?m)^(<{7}|={7}|>{7})( |$)`)
	lockDigest     = lazyregexp.New(`^sha256:[0-9a-f]{64}$`)
)

// ParseLock parses a lock. It rejects an unknown key, because rewriting the lock would silently lose that pin.
func ParseLock(data []byte) (*Lock, error) {
	text, problem := yamldoc.ToUTF8(data)
	if problem != nil {
		return nil, errors.New("not a nodebake lock: " + problem.Message)
	}
	var l Lock
	if err := json.Unmarshal([]byte(text), &l); err != nil {
		return nil, fmt.Errorf("not a nodebake lock: %w", locateJSONError(text, err))
	}
	if l.APIVersion != APIVersion || l.Kind != KindLock {
		return nil, fmt.Errorf("not a %s lock: it has apiVersion %q and kind %q", APIVersion, l.APIVersion, l.Kind)
	}
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(Lock)); err != nil {
		return nil, unknownLockKey(text, err)
	}
	if err := findRepeatedKey(json.NewDecoder(strings.NewReader(text)), text); err != nil {
		return nil, err
	}
	return &l, l.validateDigests()
}

// validateDigests is a safety check, because digests become file names in the cache.
func (l *Lock) validateDigests() error {
	type pin struct{ name, digest string }
	var pins []pin
	for _, d := range l.Downloads {
		pins = append(pins, pin{d.Name, "sha256:" + d.SHA256})
	}
	if l.From.Recipe != "" {
		pins = append(pins, pin{"base.from", l.From.Digest})
	}
	for _, i := range l.Images {
		pins = append(pins, pin{i.Ref, i.Digest})
	}
	for _, p := range slices.Concat(l.Base.Packages, l.Mounter.Packages, l.Emulator.Packages) {
		pins = append(pins, pin{p.Name, "sha256:" + p.SHA256})
	}
	for _, p := range pins {
		if !lockDigest.MatchString(p.digest) {
			return fmt.Errorf("the lock's digest of %s, %q, is not a SHA-256", p.name, p.digest)
		}
	}
	return nil
}

// findRepeatedKey reads one JSON value, and reports a key that an object repeats in any letter case.
// encoding/json would silently use the last value.
func findRepeatedKey(d *json.Decoder, text string) error {
	start, err := d.Token()
	if _, nested := start.(json.Delim); err != nil || !nested {
		return err
	}
	seen := map[string]bool{}
	for d.More() {
		if start == json.Delim('{') {
			token, err := d.Token()
			if err != nil {
				return err
			}
			key, _ := token.(string)
			if seen[strings.ToLower(key)] {
				return fmt.Errorf("line %d: duplicate key %q; a merge may have kept both sides", lineAt(text, int(d.InputOffset())), key)
			}
			seen[strings.ToLower(key)] = true
		}
		if err := findRepeatedKey(d, text); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

func lineAt(text string, offset int) int {
	return strings.Count(text[:min(offset, len(text))], "\n") + 1
}

func locateJSONError(text string, err error) error {
	if at := conflictMarker.FindStringIndex(text); at != nil {
		return fmt.Errorf("line %d: this is the marker of a merge conflict", lineAt(text, at[0]))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", lineAt(text, int(syntax.Offset)), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s: a JSON %s does not belong here", lineAt(text, int(wrong.Offset)), wrong.Field, wrong.Value)
	}
	return err
}

func unknownLockKey(text string, err error) error {
	// The decoder has no type for this error.
	_, quoted, found := strings.Cut(err.Error(), "unknown field ")
	if !found {
		return err
	}
	hint := "it is misspelt or misplaced, or a later release of nodebake wrote it"
	key := strings.Trim(quoted, `"`)
	meant := yamldoc.Closest(key, jsonKeys(reflect.TypeFor[Lock]()))
	if meant == key {
		// The key is valid elsewhere in a lock, so searching for it could find the wrong line.
		return fmt.Errorf("unknown key %s; %s", quoted, hint)
	}
	if meant != "" {
		hint = fmt.Sprintf("did you mean %q?", meant)
	}
	return fmt.Errorf("line %d: unknown key %s; %s", lineAt(text, max(0, strings.Index(text, quoted+":"))), quoted, hint)
}

// jsonKeys lists the keys of a type and of all the types in it.
func jsonKeys(t reflect.Type) (keys []string) {
	if t.Kind() == reflect.Slice {
		return jsonKeys(t.Elem())
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			keys = append(append(keys, key), jsonKeys(f.Type)...)
		}
	}
	return keys
}
