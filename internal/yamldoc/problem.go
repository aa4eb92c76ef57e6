package yamldoc

import (
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Position is a location in a document.
type Position struct {
	// Line and Column count from 1.
	Line, Column int
	// Layer identifies the document within a Stack.
	Layer int
}

// Problem is one error in a document.
type Problem struct {
	Position
	// Field is a path such as files[2].mode, or empty for the whole document.
	Field   string
	Message string
}

func (p *Problem) String() string {
	where := fmt.Sprintf("line %d: ", p.Line)
	if p.Field != "" {
		where += p.Field + ": "
	}
	return where + p.Message
}

const emptyMessage = "the document is empty"

// IsEmpty reports whether the problem is that the document has no content.
func (p *Problem) IsEmpty() bool { return p.Message == emptyMessage }

func problemAtStart(message string) *Problem {
	return &Problem{Position: Position{Line: 1, Column: 1}, Message: message}
}

var (
	// printableKey matches a simple word, or HOST:PORT.
	printableKey = lazyregexp.New(`^([\w./-]{1,128}|(localhost|[\w-]+\.[\w.-]+):[0-9]+(/[\w./-]*)?)$`)
	// tokenLike matches a Kubernetes bootstrap token, the one secret that looks like a simple word.
	tokenLike = lazyregexp.New(`[a-z0-9]{6}\.[a-z0-9]{16}`)
)

// Key returns the path of a key of the mapping at field. A key that is not a simple word
// is shown as "?", because a missing space or colon can make a secret part of a key.
func Key(field, key string) string {
	if !printableKey.MatchString(key) || tokenLike.MatchString(key) {
		key = "?"
	}
	if field == "" {
		return key
	}
	return field + "." + key
}

// Index returns the path of an item of the list at field.
func Index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// parent returns the path of the mapping or list that contains field.
func parent(field string) string { return field[:max(strings.LastIndexAny(field, ".["), 0)] }
