package main

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// byteSize is a flag that takes 1000000, 1MB, 32KiB or 256Mi.
type byteSize int

func (s *byteSize) Type() string { return "SIZE" }

func (s *byteSize) String() string {
	text := resource.NewQuantity(int64(*s), resource.BinarySI).String()
	if strings.HasSuffix(text, "i") {
		text += "B"
	}
	return text
}

func (s *byteSize) Set(text string) error {
	text = strings.Replace(strings.ReplaceAll(text, " ", ""), "KB", "k", 1)
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(text, "B"))
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<50) > 0 {
		return errors.New("expected a positive size such as 1000000, 1MB or 256MiB")
	}
	*s = byteSize(quantity.Value())
	return nil
}
