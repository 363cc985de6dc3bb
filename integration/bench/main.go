// Command bench measures weir over loopback, and prints the results as a Markdown table. It also
// measures HAProxy, nginx and Toxiproxy (the peers) for comparison, if they are on PATH.
//
//	go run ./integration/bench [-runs 3] [-only REGEXP] [-plot FILE] [-v]
//
// It needs Linux and an otherwise idle machine.
//
// trials.go lists the table's rows and their targets. contenders.go starts each program, testbed.go
// connects a program to an upstream, and tcp.go and udp.go generate the traffic. The other files
// contain the measurements, grouped by subject.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

var (
	verbose  = flag.Bool("v", false, "print each measurement as it is made")
	plotPath = flag.String("plot", "", "also draw throughput over time, in this SVG `file`")
)

func main() {
	runs := flag.Int("runs", 1, "measure each row this many times, alternating between the programs, and report the median")
	only := flag.String("only", "", "measure only the rows that match this `regexp`")
	peers := flag.Bool("peers", true, "also measure HAProxy, nginx and Toxiproxy, if they are on PATH")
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
		medians, err := t.runAll(contenders, max(1, runs))
		if err != nil {
			return err
		}
		for i, r := range t.rows {
			r.print(names, medians[i])
		}
	}
	return nil
}

// A measureFunc measures one contender, and returns a value for each row of its trial. It returns
// [errors.ErrUnsupported] if the contender lacks the feature.
type measureFunc func(contender) ([]float64, error)

// A trial is one experiment, which fills one or more rows of the table.
type trial struct {
	measure measureFunc
	rows    []row
}

// A row is one line of the table.
type row struct {
	name, format string
	target       target
}

// A rowResult maps each contender's name to its median for one row. Contenders that lack the feature
// have no entry.
type rowResult map[string]float64

func (t trial) matches(wanted *regexp.Regexp) bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return wanted.MatchString(r.name) })
}

// runAll runs the trial the given number of times for each contender, and returns a result for each
// row.
func (t trial) runAll(contenders []contender, runs int) ([]rowResult, error) {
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
	medians := make([]rowResult, len(t.rows))
	for i := range t.rows {
		medians[i] = make(rowResult)
		for name, runs := range measured {
			var values []float64
			for _, run := range runs {
				values = append(values, run[i])
			}
			medians[i][name] = probe.Quantile(values, 0.5)
		}
	}
	return medians, nil
}

func (r row) print(names []string, f rowResult) {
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
