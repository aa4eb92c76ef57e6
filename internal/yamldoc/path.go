package yamldoc

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var (
	pathPattern = lazyregexp.New(`^[\w-]+(?:\.[\w-]+|\[[^\]]+\])*$`)
	stepPattern = lazyregexp.New(`[\w-]+|\[[^\]]+\]`)
)

// step is one part of a path.
type step struct {
	// text is a key, or what selects an item if list is set.
	text string
	list bool
	// named is set for a key of a map. The user chooses those, so the type cannot detect a misspelling.
	named bool
	// shorthand is the key that a single value in place of the enclosing mapping stands for.
	shorthand string
	// within is the path up to this step.
	within string
	// to is the type of the value that the step leads to.
	to reflect.Type
}

// index returns the index that the step selects, if it selects a list's item by index and not by name.
func (s *step) index() (int, bool) {
	i, err := strconv.ParseUint(s.text, 10, 31)
	return int(i), s.list && err == nil
}

// parsePath splits a path into steps, and checks each against the type t.
func parsePath(path string, t reflect.Type) ([]step, error) {
	if !pathPattern.MatchString(path) {
		return nil, errors.New("want a path such as disk.size, base.packages[0] or files[/etc/motd]")
	}
	var steps []step
	for _, span := range stepPattern.FindAllStringIndex(path, -1) {
		word := path[span[0]:span[1]]
		s := step{text: word, within: strings.TrimSuffix(path[:span[0]], ".")}
		if word[0] == '[' {
			s.text = word[1 : len(word)-1]
		}
		switch kind := t.Kind(); {
		case t == freeFormMapping || t == freeFormValue:
			s.to, s.named = freeFormValue, true
		case kind == reflect.Struct:
			if err := s.findMember(t); err != nil {
				return nil, err
			}
		case kind == reflect.Map:
			s.to, s.named = t.Elem(), true
		case kind == reflect.Slice:
			if word[0] != '[' {
				return nil, fmt.Errorf("%s is a list; choose an item by its index or name, as in %[1]s[0]", s.within)
			}
			s.to, s.list = t.Elem(), true
		default:
			return nil, fmt.Errorf("%s is a single value, with nothing inside it", s.within)
		}
		if s.to.Kind() == reflect.Pointer {
			s.to = s.to.Elem()
		}
		steps, t = append(steps, s), s.to
	}
	return steps, nil
}

func (s *step) findMember(t reflect.Type) error {
	var names []string
	for _, m := range membersOf(reflect.New(t).Elem()) {
		names = append(names, m.name)
		if m.tag == TagShorthand {
			s.shorthand = m.name
		}
		if m.name == s.text {
			s.to = m.value.Type()
		}
	}
	if s.to != nil {
		return nil
	}
	return fmt.Errorf("unknown key %q; %s", s.text, suggestKey(s.text, names))
}
