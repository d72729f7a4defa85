package cases

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestDocsNameOnlyCasesThatExist(t *testing.T) {
	caseNames := map[string]bool{}
	for _, group := range slices.Concat(ListPhases()...) {
		for _, testCase := range group.Cases {
			caseNames[testCase.Name] = true
		}
	}
	page, err := os.ReadFile("../../../docs/conformance.md")
	if err != nil {
		t.Fatal(err)
	}
	_, tables, _ := strings.Cut(string(page), "## Knative's specification")
	referenceCount := 0
	for _, match := range regexp.MustCompile("`([^`]*)`").FindAllStringSubmatch(tables, -1) {
		name := match[1]
		if strings.Count(name, " ") < 2 {
			continue // A field or a header.
		}
		referenceCount++
		if !caseNames[name] {
			t.Errorf("docs/conformance.md refers to the case %q, which does not exist", name)
		}
	}
	if referenceCount == 0 {
		t.Error("docs/conformance.md refers to no case")
	}
}
