package filter

import (
	"fmt"
	"regexp"
	"strings"

	cesql "github.com/cloudevents/sdk-go/sql/v2"
	"github.com/cloudevents/sdk-go/sql/v2/parser"
)

// maxSQLBytes bounds the parser's time and depth.
const maxSQLBytes = 16 << 10

type sql struct {
	expression cesql.Expression
	source     string
}

func compileSQL(source, path string) (compiled node, err error) {
	if len(source) > maxSQLBytes {
		return nil, &Error{path, fmt.Sprintf("the expression is longer than %d bytes", maxSQLBytes)}
	}
	// The SDK's parser panics on some syntax errors.
	defer func() {
		if recover() != nil {
			compiled, err = nil, &Error{path, fmt.Sprintf("syntax error in %.200q", source)}
		}
	}()
	expression, err := parser.Parse(source)
	if err != nil || expression == nil {
		return nil, &Error{path, fmt.Sprintf("%.200q is not CESQL: %v", source, err)}
	}
	return sql{expression, source}, nil
}

// match counts an error, or a result other than true, as no match.
func (n sql) match(c *candidate) (matched bool) {
	defer func() {
		if recover() != nil {
			matched = false
		}
	}()
	if c.sdk == nil {
		sdk := c.SDK()
		c.sdk = &sdk
	}
	result, err := n.expression.Evaluate(*c.sdk)
	return err == nil && result == true
}

var (
	sqlString       = regexp.MustCompile(`'[^'"\\]*'|"[^'"\\]*"`)
	sqlEquality     = regexp.MustCompile(`^\s*(?i:(type|subject))\s*=\s*#\s*$`)
	sqlAnd          = regexp.MustCompile(`(?i)\sAND\s`)
	sqlNotIndexable = regexp.MustCompile(`(?i)['"()]|\b(X?OR|NOT)\b`)
)

// getRequiredValues finds type = '...' and subject = '...' in a conjunction without parentheses. The
// SDK does not expose its syntax tree, and any other expression is not indexed.
func (n sql) getRequiredValues() map[string][]string {
	literals := sqlString.FindAllString(n.source, -1)
	masked := sqlString.ReplaceAllLiteralString(n.source, "#")
	if sqlNotIndexable.MatchString(masked) || strings.Count(masked, "#") != len(literals) {
		return nil
	}
	required := map[string][]string{}
	for _, term := range sqlAnd.Split(masked, -1) {
		if found := sqlEquality.FindStringSubmatch(term); found != nil {
			required[strings.ToLower(found[1])] = []string{literals[0][1 : len(literals[0])-1]}
		}
		literals = literals[strings.Count(term, "#"):]
	}
	return required
}
