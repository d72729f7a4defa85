package filter

// Expression is one entry of a Trigger's filters. Exactly one dialect is set.
//
// +kubebuilder:object:generate=true
type Expression struct {
	// Exact requires attributes to equal these values.
	Exact map[string]string `json:"exact,omitempty"`
	// Prefix requires attributes to begin with these values.
	Prefix map[string]string `json:"prefix,omitempty"`
	// Suffix requires attributes to end with these values.
	Suffix map[string]string `json:"suffix,omitempty"`
	// All lists filters that must all match.
	All []Expression `json:"all,omitempty"`
	// Any lists filters of which one must match.
	Any []Expression `json:"any,omitempty"`
	// Not is a filter that must not match.
	Not *Expression `json:"not,omitempty"`
	// CESQL is a CloudEvents SQL expression that must be true.
	CESQL string `json:"cesql,omitempty"`
}
