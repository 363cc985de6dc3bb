package config

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = 4 << 20

// Load reads a TOML file. A problem with its contents is of type [Errors].
func Load(name string) (Config, error) {
	file, err := os.Open(name)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	document, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return Config{}, err
	}
	return Parse(name, document)
}

// Parse reads a TOML document, which its errors call name. They are of type
// [Errors].
func Parse(name string, document []byte) (Config, error) {
	config, errs := parse(document)
	for _, e := range errs {
		e.File = name
	}
	return config, errs.orNil()
}

func parse(document []byte) (Config, Errors) {
	if len(document) > MaxFileSize {
		return Config{}, Errors{{Problem: "the file is larger than the limit of " + FormatSize(MaxFileSize)}}
	}
	// Windows tools write a byte-order mark, and some write UTF-16.
	document, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), document) // it replaces, and never fails

	entries, badSyntax := scan(document)
	b := build(entries)
	if badSyntax != nil {
		// What seems to be missing may stand below that line.
		return Config{}, append(b.errs, badSyntax)
	}
	config, errs := b.finish()
	if errs != nil {
		return Config{}, errs
	}
	if err := checkTables(document); err != nil {
		return Config{}, Errors{err}
	}
	return config, nil
}
