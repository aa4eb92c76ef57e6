package manifests

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// recipeWith returns text with the required keys that it lacks in front.
func recipeWith(text string) string {
	var head string
	for _, line := range []string{"name: n", "base: {}", "kubernetes: {version: 1.34.3}"} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+text, "\n"+key) {
			head += line + "\n"
		}
	}
	return head + text
}

func mustParse(t *testing.T, text string) *Recipe {
	t.Helper()
	r, err := ParseRecipe("nodebake.yaml", []byte(recipeWith(text)))
	if err != nil {
		t.Fatalf("%s\nis rejected:\n%v", text, err)
	}
	mustFitSchema(t, "recipe", recipeWith(text))
	return r
}

func problemsOf(t *testing.T, err error) []Problem {
	t.Helper()
	var invalid *ValidationError
	if err != nil && !errors.As(err, &invalid) {
		t.Fatalf("got %T, want a *ValidationError: %v", err, err)
	}
	if invalid == nil {
		return nil
	}
	return invalid.Problems
}

// matches reports whether p is at the field in want, which is "FIELD" or "FIELD: KEYWORD".
// The keyword is for fields with several rules, and must be in the message.
func matches(p Problem, want string) bool {
	field, keyword, _ := strings.Cut(want, ": ")
	return p.Field == field && strings.Contains(p.Message, keyword)
}

// wantProblem checks that err is one problem that has a position and matches want. An empty want means no error.
func wantProblem(t *testing.T, input string, err error, want string) {
	t.Helper()
	p := problemsOf(t, err)
	if want == "" && err == nil {
		return
	}
	if want == "" || len(p) != 1 || p[0].Line < 1 || p[0].Column < 1 || !matches(p[0], want) {
		t.Errorf("%s\n got: %v\nwant: %s", input, err, want)
	}
}

// wantAmongProblems is wantProblem for an input that may have other problems too.
func wantAmongProblems(t *testing.T, input string, err error, want string) {
	t.Helper()
	if want == "" {
		wantProblem(t, input, err, want)
		return
	}
	if !slices.ContainsFunc(problemsOf(t, err), func(p Problem) bool { return matches(p, want) }) {
		t.Errorf("%s\n got: %v\nwant: %s", input, err, want)
	}
}

// wantProblemsAt checks every problem in err, in order. Each of want is as for matches, after the
// location that the problem has: "FILE:LINE:COLUMN: ", "FILE: " or nothing.
func wantProblemsAt(t *testing.T, err error, want ...string) {
	t.Helper()
	ok := slices.EqualFunc(problemsOf(t, err), want, func(p Problem, want string) bool {
		location := Problem{File: p.File, Line: p.Line, Column: p.Column}.String()
		rest, located := strings.CutPrefix(want, location)
		return located && matches(p, rest)
	})
	if !ok {
		t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}

func asJSON(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
