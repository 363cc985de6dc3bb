package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/weir/weir/shaper"
)

const (
	plotRate   = shaper.Mbit
	plotWindow = 50 * time.Millisecond
	plotTop    = 4 // The top of a panel, as a multiple of plotRate.

	// These sizes are in pixels.
	plotWidth, panelHeight, plotMargin = 800, 100, 30
)

// plot writes an SVG file that shows each contender's throughput over the course of a download.
func plot(contenders []contender, path string) error {
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="14">`+"\n",
		plotWidth+2*plotMargin, len(contenders)*(panelHeight+plotMargin)+plotMargin)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, c := range contenders {
		meter, got, err := c.transfer(workload{rate: plotRate}, download, 1)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		var fractions []float64
		for from := got.from; from.Add(plotWindow).Before(got.to); from = from.Add(plotWindow) {
			fractions = append(fractions, float64(meter.Bytes(from, from.Add(plotWindow)))/plotWindow.Seconds()/float64(plotRate))
		}
		drawPanel(&svg, c.name, fractions, (i+1)*(panelHeight+plotMargin))
	}
	svg.WriteString("</svg>\n")
	return os.WriteFile(path, svg.Bytes(), 0o600)
}

// drawPanel draws a bar for each window, whose height is a fraction of plotRate, and a dashed line at
// plotRate. baseline is the y coordinate of the bottom of the bars.
func drawPanel(svg *bytes.Buffer, name string, fractions []float64, baseline int) {
	const unit = panelHeight / plotTop
	step := float64(plotWidth) / float64(len(fractions))
	fmt.Fprintf(svg, `<g transform="translate(%d %d)"><text y="%d">%s</text>`, plotMargin, baseline, -panelHeight-4, name)
	fmt.Fprintf(svg, `<path stroke="steelblue" stroke-width="%.1f" d="`, step*0.8)
	for i, fraction := range fractions {
		fmt.Fprintf(svg, "M%.0f 0v%.1f", (float64(i)+0.5)*step, -min(fraction, plotTop)*unit)
	}
	fmt.Fprintf(svg, `"/><path stroke="black" stroke-dasharray="4" d="M0 %dh%d"/></g>`+"\n", -unit, plotWidth)
}
