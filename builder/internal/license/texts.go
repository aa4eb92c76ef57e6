package license

import (
	"slices"
	"strings"
)

// shortLicense is one that copyright files quote in full, under a name that they also give to other licenses.
// Its text must have some phrases and lack others, each in lower case with no punctuation.
type shortLicense struct {
	id         string
	has, lacks []string
}

const (
	mitGrant     = "copy modify merge publish distribute sub"
	x11Clause    = "except as contained in this notice"
	bsdGrant     = "redistribution and use in source and binary forms"
	bsdEndorse   = "endorse or promote"
	bsdAdvert    = "all advertising materials"
	fsfUnlimited = "gives unlimited permission to copy"
)

var mit = shortLicense{"MIT", []string{mitGrant}, []string{x11Clause}}

// shortLicenses are by their names in lower case.
var shortLicenses = map[string]shortLicense{
	"expat":        mit,
	"mit":          mit,
	"x11":          {"X11", []string{mitGrant, x11Clause}, nil},
	"bsd-2-clause": {"BSD-2-Clause", []string{bsdGrant}, []string{bsdEndorse, bsdAdvert}},
	"bsd-3-clause": {"BSD-3-Clause", []string{bsdGrant, bsdEndorse}, []string{bsdAdvert}},
	"bsd-4-clause": {"BSD-4-Clause", []string{bsdGrant, bsdEndorse, bsdAdvert}, nil},
	"isc":          {"ISC", []string{"distribute this software for any purpose with or without fee is hereby granted", "disclaims all warranties"}, nil},
	"zlib":         {"Zlib", []string{"altered source versions must be plainly marked"}, nil},
	"curl":         {"curl", []string{"with or without fee is hereby granted", x11Clause}, nil},
	"postgresql":   {"PostgreSQL", []string{"without fee and without a written agreement"}, nil},
	"unlicense":    {"Unlicense", []string{"free and unencumbered software released into the public domain"}, nil},
	"beerware":     {"Beerware", []string{"you can do whatever you want with this stuff"}, nil},
	"fsfap":        {"FSFAP", []string{"permitted in any medium without royalty", "offered as is"}, nil},
	"fsful":        {"FSFUL", []string{fsfUnlimited + " distribute and modify it"}, nil},
	"fsfullr":      {"FSFULLR", []string{fsfUnlimited + " and or distribute it"}, []string{"warranty"}},
}

// fits reports whether a text is the license's, as far as the phrases tell. With no text, there is only the name to go by.
func (l shortLicense) fits(text string) bool {
	if text == "" {
		return true
	}
	words := strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r < 'a' || r > 'z' }), " ")
	in := func(phrase string) bool { return strings.Contains(words, phrase) }
	missing := func(phrase string) bool { return !in(phrase) }
	return !slices.ContainsFunc(l.has, missing) && !slices.ContainsFunc(l.lacks, in)
}
