package manifest

import (
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// yaml11Booleans are the words that kubectl, which reads YAML 1.1, takes as booleans.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// treeBuilder turns YAML nodes into the values that JSON has.
type treeBuilder struct {
	// budget is about how many more bytes may be built. Aliases could otherwise
	// let a small file expand without bound.
	budget int
}

func (b *treeBuilder) build(node *yaml.Node, depth int) (any, *syntaxError) {
	if b.budget -= len(node.Value) + 4; b.budget < 0 {
		return nil, &syntaxError{node.Line, "aliases expand past the size limit"}
	}
	if depth > maxDepth {
		return nil, &syntaxError{node.Line, tooDeepMessage}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return b.build(node.Alias, depth+1)
	case yaml.MappingNode:
		return b.buildMapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err *syntaxError
			if list[i], err = b.build(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return decodeScalar(node)
	}
}

func (b *treeBuilder) buildMapping(node *yaml.Node, depth int) (any, *syntaxError) {
	object := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode {
			return nil, &syntaxError{key.Line, "a key must be text; is this a template that has not been rendered?"}
		}
		if _, duplicate := object[key.Value]; duplicate {
			return nil, &syntaxError{key.Line, fmt.Sprintf("%q is set twice; is a --- missing between two resources?", key.Value)}
		}
		b.budget -= len(key.Value)
		value, err := b.build(node.Content[i+1], depth+1)
		list, isList := value.([]any)
		switch {
		case err != nil:
			return nil, err
		case key.Tag != "!!merge":
			object[key.Value] = value
		case isList:
			merged = append(merged, list...)
		default:
			merged = append(merged, value)
		}
	}
	for _, source := range merged {
		from, ok := source.(map[string]any)
		if !ok {
			return nil, &syntaxError{node.Line, "<< takes a mapping or a list of them"}
		}
		for key, value := range from {
			if _, set := object[key]; !set {
				object[key] = value
			}
		}
	}
	return object, nil
}

func decodeScalar(node *yaml.Node) (any, *syntaxError) {
	if on, ok := yaml11Booleans[node.Value]; ok && node.Style == 0 {
		return on, nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, &syntaxError{node.Line, err.Error()}
	}
	switch value.(type) {
	case nil, bool, string:
		return value, nil
	}
	number, err := json.Marshal(value)
	if err != nil {
		return nil, &syntaxError{node.Line, node.Value + " is not a finite number"}
	}
	return json.Number(number), nil
}
