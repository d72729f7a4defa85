package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"backstop.dev/shared/printable"
)

// Severity is the effect of a Diagnostic on the load.
type Severity string

// The severities. Only an Error rejects the manifests.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	// Skipped notes a resource of a kind that Backstop does not serve.
	Skipped Severity = "skipped"
)

// Diagnostic is one diagnostic about a manifest.
type Diagnostic struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	// Line counts from 1. It is zero if the diagnostic has no single location.
	Line int `json:"line,omitempty"`
	// Resource is a kind and a namespace/name.
	Resource string `json:"resource,omitempty"`
	// Field is a path such as spec.delivery.backoffMax.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String returns the diagnostic as one line that is safe for a terminal and that
// editors can jump from.
func (f Diagnostic) String() string {
	var text strings.Builder
	text.WriteString(printable.EscapeLine(f.File))
	if f.Line > 0 {
		text.WriteString(":" + strconv.Itoa(f.Line))
	}
	for _, part := range []string{string(f.Severity), f.Resource, f.Field, f.Message} {
		if part != "" {
			text.WriteString(": " + printable.TruncateLine(part, 500))
		}
	}
	return text.String()
}

// findLine returns the line of the field at path under node. For a field that is
// missing, it returns the line of the nearest ancestor.
func findLine(node *yaml.Node, path string) int {
	line := node.Line
	for path = strings.TrimPrefix(path, "."); path != ""; path = strings.TrimPrefix(path, ".") {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		childLine, next, rest := findChild(node, path)
		if next == nil {
			break
		}
		line, node, path = childLine, next, rest
	}
	return line
}

// findChild resolves the first element of path. Keys may contain dots, so it matches the
// node's keys against the path instead of splitting it.
func findChild(node *yaml.Node, path string) (line int, next *yaml.Node, rest string) {
	if node.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i].Line, node.Content[i], rest
		}
		return 0, nil, ""
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		after, found := strings.CutPrefix(path, key.Value)
		if path[0] == '[' {
			after, found = strings.CutPrefix(path, "["+key.Value+"]")
		}
		matchesElement := found && key.Value != "" && (after == "" || after[0] == '.' || after[0] == '[')
		if matchesElement && (next == nil || len(after) < len(rest)) {
			line, next, rest = key.Line, node.Content[i+1], after
		}
	}
	return line, next, rest
}
