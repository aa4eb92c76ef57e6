package yamldoc

import (
	"fmt"
	"slices"
	"strings"
)

var separators = strings.NewReplacer("_", "", "-", "")

// Closest returns the candidate that word is most likely a misspelling of, or "".
func Closest(word string, candidates []string) string {
	word = separators.Replace(strings.ToLower(word))
	best, least := "", min(len(word)/4+1, 3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		folded := separators.Replace(strings.ToLower(candidate))
		if len(word) >= len(folded)+least {
			continue
		}
		if n := distance(word, folded); n < least {
			best, least = candidate, n
		}
	}
	return best
}

// suggestKey returns the second half of an "unknown key" message.
func suggestKey(key string, known []string) string {
	if meant := Closest(key, known); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					rows[i][j] = min(rows[i][j], 1+rows[i-2][j-2])
				}
			}
		}
	}
	return rows[len(a)][len(b)]
}
