package osv

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ossf/osv-schema/bindings/go/osvschema"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
)

// record is an OSV record, reduced to the packages that are wanted.
type record struct {
	id         string
	modified   time.Time
	ecosystems []string
	// advisories is empty for a record that has been withdrawn.
	advisories map[Package]*Advisory
}

// parseFile returns the records in a JSON file: one, a list of them, or a reply of OSV's API.
// JSON that is something else, such as the index of Go's database, has none.
func parseFile(data []byte, wanted map[Package]bool) (records []record, err error) {
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if !gjson.ValidBytes(data) {
		return nil, errors.New("it is not valid JSON")
	}
	return parseValue(gjson.ParseBytes(data), wanted)
}

func parseValue(value gjson.Result, wanted map[Package]bool) (records []record, err error) {
	if value.IsArray() {
		for _, item := range value.Array() {
			more, err := parseValue(item, wanted)
			if err != nil {
				return nil, err
			}
			records = append(records, more...)
		}
		return records, nil
	}
	fields := value.Map()
	if fields["vulns"].IsArray() {
		return parseValue(fields["vulns"], wanted)
	}
	if !fields["affected"].Exists() && !fields["withdrawn"].Exists() {
		return nil, nil
	}
	r, err := parseRecord(fields, wanted)
	return []record{r}, err
}

// usedFields are those of a record that an Advisory is made from, besides "affected".
var usedFields = []string{"id", "withdrawn", "aliases", "upstream", "summary", "details", "severity", "database_specific"}

// parseRecord decodes only what is about the wanted packages. Most of a dump is about others, or
// about other releases, and decoding all of it takes several times as long as the rest of a scan.
func parseRecord(fields map[string]gjson.Result, wanted map[Package]bool) (record, error) {
	r := record{id: strings.Clone(fields["id"].Str), modified: fields["modified"].Time()}
	if r.id == "" {
		return r, errors.New("a record has no id")
	}
	if list := fields["affected"]; list.Type != gjson.Null && !list.IsArray() {
		return r, fmt.Errorf("the record %s does not follow the OSV schema: affected is not a list", r.id)
	}
	var items []string
	for _, item := range fields["affected"].Array() {
		named := item.Get("package")
		p := Package{named.Get("ecosystem").Str, named.Get("name").Str}
		r.ecosystems = append(r.ecosystems, p.Ecosystem)
		if wanted[p] {
			items = append(items, item.Raw)
		}
	}
	if items == nil {
		return r, nil
	}
	reduced := fmt.Appendf(nil, `{"affected":[%s]`, strings.Join(items, ","))
	for _, name := range usedFields {
		if field, ok := fields[name]; ok {
			reduced = fmt.Appendf(reduced, `,%q:%s`, name, field.Raw)
		}
	}
	var v osvschema.Vulnerability
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(append(reduced, '}'), &v); err != nil {
		return r, fmt.Errorf("the record %s does not follow the OSV schema: %w", r.id, err)
	}
	if v.GetWithdrawn() != nil {
		return r, nil
	}
	r.advisories = map[Package]*Advisory{}
	for _, item := range v.GetAffected() {
		if p := packageOf(item); r.advisories[p] == nil {
			r.advisories[p] = newAdvisory(&v, p)
		}
	}
	return r, nil
}
