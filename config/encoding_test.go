package config

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTextInAnotherEncodingIsRefusedWithItsLine(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"Windows-1252":            {web + "[[proxy.web.rule]]\nname = \"caf\xe9\"\ndelay = 0", "f:5: "},
		"in a comment":            {"\n# caf\xe9\n" + web, "f:2: "},
		"after a byte-order mark": {"\ufeff\n\n# \xe9\n" + web, "f:3: "},
		"far down":                {web + strings.Repeat("# é\n", 50_000) + "# \xe9", "f:50004: "},
		"cut off":                 {web + "# \xc3", "f:4: "},
		"UTF-16 without a mark":   {"#\x00\n\x00", "f:1: "},
		"UTF-32":                  {"\xff\xfe\x00\x00#\x00\x00\x00", "f:1: "},
		"a lone surrogate":        {"\xff\xfe\n\x00#\x00\x00\xd8\n\x00", "f:2: "},
		"UTF-16 cut off":          {"\xfe\xff\x00\n\x00#\x00", "f:2: "},
	} {
		_, err := Parse("f", []byte(test.text))
		if err == nil || !strings.HasPrefix(err.Error(), test.want) || !strings.Contains(err.Error(), "save the file as UTF-8") {
			t.Errorf("%s: got %v, want %s and the fix", name, err, test.want)
		}
	}
	if _, err := ReadTrace(strings.NewReader("10\n20\n3\xa00\n")); err == nil || !strings.Contains(err.Error(), "line 3 is not UTF-8") {
		t.Errorf("a trace gave %v", err)
	}
}

func TestValidTextSurvivesAnySplit(t *testing.T) {
	const text = "café \ufffd 😀\n"
	got, err := io.ReadAll(Decode(iotest.OneByteReader(strings.NewReader("\ufeff" + text))))
	if string(got) != text || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}
