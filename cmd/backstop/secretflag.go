package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
)

// secretFlag is --NAME, with its variable, or --NAME-file.
type secretFlag struct{ name, value, file string }

func (s *secretFlag) register(flags *pflag.FlagSet, name, usage string) {
	s.name = name
	flags.StringVar(&s.value, name, "", usage+"; other users can see flags, so prefer its variable or a file")
	flags.StringVar(&s.file, name+"-file", "", "read --"+name+" from the file at `PATH`")
}

// readSecret returns "" only where neither flag was given.
func (s *secretFlag) readSecret() (string, error) {
	secret := s.value
	switch {
	case s.file == "" && s.value == "":
		return "", nil
	case s.file != "" && s.value != "":
		return "", fmt.Errorf("give --%s or --%[1]s-file, not both", s.name)
	case s.file != "":
		text, err := os.ReadFile(s.file)
		if err != nil {
			return "", fmt.Errorf("--%s-file: %w", s.name, err)
		}
		secret = string(text)
	}
	secret = strings.TrimSpace(secret)
	if secret == "" || strings.ContainsFunc(secret, unicode.IsControl) {
		return "", fmt.Errorf("--%s must be one line that is not empty", s.name)
	}
	return secret, nil
}
