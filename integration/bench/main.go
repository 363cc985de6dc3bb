// Command bench measures the weir binary beside those of HAProxy, nginx and
// Toxiproxy that are on PATH, over loopback, and prints a Markdown table.
//
//	go run ./integration/bench [-runs 3] [-only REGEXP] [-plot FILE] [-v]
//
// It needs Linux, and a machine with nothing else to do.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

var (
	verbose  = flag.Bool("v", false, "print each measurement as it is made")
	plotPath = flag.String("plot", "", "also draw throughput over time, in this SVG `file`")
)

func main() {
	runs := flag.Int("runs", 1, "how often to measure each figure, for its median; the contenders take turns")
	only := flag.String("only", "", "measure just the rows that match this `regexp`")
	peers := flag.Bool("peers", true, "measure the peers too")
	binary := flag.String("weir", "", "measure this `binary`, instead of building one")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*binary, *only, *runs, *peers); err != nil {
		log.Fatalln("bench:", err)
	}
}

func run(binary, only string, runs int, peers bool) error {
	if runtime.GOOS != "linux" {
		return errors.New("CPU and memory are read from /proc, which needs Linux")
	}
	wanted, err := regexp.Compile("(?i)" + only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "weir-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary == "" {
		if binary, err = process.Build(dir); err != nil {
			return err
		}
	}
	contenders := []contender{{name: "weir", program: binary, dir: dir, launch: launchWeir}}
	if peers {
		contenders = append(contenders, findPeers(dir)...)
	}

	if *plotPath != "" {
		if err := plot(contenders, *plotPath); err != nil {
			return err
		}
	}

	names := make([]string, len(contenders))
	for i, c := range contenders {
		names[i] = c.name
	}
	fmt.Printf("| Work | %s | Target | Met |\n|%s\n", strings.Join(names, " | "), strings.Repeat("---|", len(names)+3))
	for _, t := range trials {
		if !t.matches(wanted) {
			continue
		}
		results, err := t.runAll(contenders, max(1, runs))
		if err != nil {
			return err
		}
		for i, r := range t.rows {
			r.print(names, results[i])
		}
	}
	return nil
}

// A trial is one piece of work, which gives a figure for each of its rows.
type trial struct {
	measure func(contender) ([]float64, error)
	rows    []row
}

// A row is one line of the table.
type row struct {
	name, format string
	target       target
}

// figures are a row's medians by contender, without those that lack the feature.
type figures map[string]float64

func (t trial) matches(wanted *regexp.Regexp) bool {
	for _, r := range t.rows {
		if wanted.MatchString(r.name) {
			return true
		}
	}
	return false
}

func (t trial) runAll(contenders []contender, runs int) ([]figures, error) {
	measured := make(map[string][][]float64)
	for range runs {
		for _, c := range contenders {
			values, err := t.measure(c)
			if errors.Is(err, errors.ErrUnsupported) {
				continue
			} else if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", t.rows[0].name, c.name, err)
			}
			tracef("%s: %s: %.4g", c.name, t.rows[0].name, values)
			measured[c.name] = append(measured[c.name], values)
		}
	}
	results := make([]figures, len(t.rows))
	for i := range t.rows {
		results[i] = make(figures)
		for name, runs := range measured {
			var values []float64
			for _, run := range runs {
				values = append(values, run[i])
			}
			results[i][name] = probe.Quantile(values, 0.5)
		}
	}
	return results, nil
}

func (r row) print(names []string, f figures) {
	cells := []string{r.name}
	for _, name := range names {
		if value, ok := f[name]; ok {
			cells = append(cells, fmt.Sprintf(r.format, value))
		} else {
			cells = append(cells, "–")
		}
	}
	fmt.Printf("| %s | %s | %s |\n", strings.Join(cells, " | "), r.target.text, r.target.verdict(f))
}

func tracef(format string, args ...any) {
	if *verbose {
		log.Printf(format, args...)
	}
}
