package toxiproxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Tests write huge figures for "never". These are as good, and a proxy's worth of
// them can be added up.
const (
	maxToxics   = 100
	longestTime = 30 * 24 * time.Hour
	largestSize = 1 << 50
)

// An effect is the attributes of one type of toxic.
type effect interface {
	// merge returns a copy with the attributes of a JSON object.
	merge(json.RawMessage) (effect, error)
	check() error
	// apply stacks the toxic of that name on those before it.
	apply(name string, s *config.Shaping)
}

var (
	effects = map[string]effect{
		"latency": latency{}, "bandwidth": bandwidth{}, "slow_close": slowClose{}, "timeout": timeout{}, "reset_peer": resetPeer{},
		"slicer": slicer{}, "limit_data": limitData{}, "packet_loss": packetLoss{}, "noop": noop{},
	}
	streamsOnly = map[string]bool{"slow_close": true, "reset_peer": true, "slicer": true, "limit_data": true}
)

func merged[E effect](e E, attributes json.RawMessage) (effect, error) {
	err := json.Unmarshal(attributes, &e)
	return e, err
}

func notNegative(name string, n int64) error {
	if n < 0 {
		return fmt.Errorf("%s must not be negative", name)
	}
	return nil
}

func duration(n int64, unit time.Duration) time.Duration {
	return min(time.Duration(n), longestTime/unit) * unit
}

func addCut(s *config.Shaping, cut fault.Cut) { s.MoreCuts = append(slices.Clip(s.MoreCuts), cut) }

// discardAndCut has a direction's next data or end start a cut, and go nowhere.
func discardAndCut(s *config.Shaping, cut fault.Cut) {
	s.State, cut.FromData = max(s.State, fault.Blackhole), true
	addCut(s, cut)
}

type latency struct {
	Latency int64 `json:"latency"`
	Jitter  int64 `json:"jitter"`
}

func (e latency) merge(a json.RawMessage) (effect, error) { return merged(e, a) }

func (e latency) check() error {
	return cmp.Or(notNegative("latency", e.Latency), notNegative("jitter", e.Jitter))
}

func (e latency) apply(_ string, s *config.Shaping) {
	delay, jitter := duration(e.Latency, time.Millisecond), duration(e.Jitter, time.Millisecond)
	if jitter > delay { // the same range, since nothing arrives early
		delay = (delay + jitter) / 2
		jitter = delay
	}
	s.Delay, s.Jitter = s.Delay+delay, s.Jitter+jitter
}

type bandwidth struct {
	Rate   int64 `json:"rate"`
	Shared bool  `json:"shared,omitempty"`
}

func (e bandwidth) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (e bandwidth) check() error                            { return notNegative("rate", e.Rate) }

func (e bandwidth) apply(_ string, s *config.Shaping) {
	limit, rate := &s.ConnectionRate, min(shaper.Rate(e.Rate)*shaper.KB, 1000*shaper.Gbit)
	s.Burst = shaper.Time(5 * time.Millisecond) // by default, a slow rate would pass a whole packet at once
	if e.Shared {
		limit = &s.Rate
	}
	if e.Rate == 0 {
		s.State = max(s.State, fault.Stall)
	} else {
		*limit = min(cmp.Or(*limit, rate), rate)
	}
}

type slowClose struct {
	Delay int64 `json:"delay"`
}

func (e slowClose) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (e slowClose) check() error                            { return notNegative("delay", e.Delay) }
func (e slowClose) apply(_ string, s *config.Shaping) {
	s.CloseDelay += duration(e.Delay, time.Millisecond)
}

type timeout struct {
	Timeout int64 `json:"timeout"`
}

func (e timeout) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (e timeout) check() error                            { return notNegative("timeout", e.Timeout) }

func (e timeout) apply(name string, s *config.Shaping) {
	cut := fault.Cut{Name: name, Cleanly: true, Final: true}
	s.State = max(s.State, fault.Blackhole)
	if e.Timeout > 0 {
		cut.After = shaper.Time(duration(e.Timeout, time.Millisecond))
	}
	addCut(s, cut)
}

type resetPeer struct {
	Timeout int64 `json:"timeout"`
}

func (e resetPeer) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (e resetPeer) check() error                            { return notNegative("timeout", e.Timeout) }

func (e resetPeer) apply(name string, s *config.Shaping) {
	discardAndCut(s, fault.Cut{Name: name, After: shaper.Time(duration(e.Timeout, time.Millisecond))})
}

type slicer struct {
	AverageSize   int64 `json:"average_size"`
	SizeVariation int64 `json:"size_variation"`
	Delay         int64 `json:"delay"`
}

func (e slicer) merge(a json.RawMessage) (effect, error) { return merged(e, a) }

func (e slicer) check() error {
	if e.AverageSize <= 0 || e.SizeVariation > e.AverageSize {
		return errors.New("average_size must be above 0, and at least size_variation")
	}
	return cmp.Or(notNegative("size_variation", e.SizeVariation), notNegative("delay", e.Delay))
}

func (e slicer) apply(_ string, s *config.Shaping) {
	const largest = math.MaxInt32 / 4 // and far more than a write takes
	if size := min(e.AverageSize, largest); s.Slice == 0 || size < s.Slice {
		s.Slice, s.SliceSpread = size, int(min(e.SizeVariation, size))
	}
	s.SlicePause += duration(e.Delay, time.Microsecond)
}

type limitData struct {
	Bytes int64 `json:"bytes"`
}

func (e limitData) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (e limitData) check() error                            { return notNegative("bytes", e.Bytes) }

func (e limitData) apply(name string, s *config.Shaping) {
	if e.Bytes == 0 { // the connection stands until it is used
		discardAndCut(s, fault.Cut{Name: name, After: shaper.Time(0), Cleanly: true})
	} else {
		addCut(s, fault.Cut{Name: name, After: shaper.Bytes(min(e.Bytes, largestSize)), Cleanly: true})
	}
}

type packetLoss struct {
	LossRate    float64 `json:"loss_rate"`
	Correlation float64 `json:"correlation"`
}

func (e packetLoss) merge(a json.RawMessage) (effect, error) { return merged(e, a) }

func (e packetLoss) check() error {
	if min(e.LossRate, e.Correlation) < 0 || max(e.LossRate, e.Correlation) > 1 {
		return errors.New("loss_rate and correlation must be from 0 to 1")
	}
	return nil
}

// apply takes the correlation as what a loss adds to the chance of the next.
func (e packetLoss) apply(_ string, s *config.Shaping) {
	if e.LossRate == 0 {
		return
	}
	recovery := max(0, 1-e.LossRate-e.Correlation)
	s.Loss = 1 - (1-s.Loss)*fault.Probability(recovery/(recovery+e.LossRate))
	if e.Correlation > 0 && recovery > 0 {
		s.LossBurst = max(s.LossBurst, 1/recovery)
	}
}

type noop struct{}

func (e noop) merge(a json.RawMessage) (effect, error) { return merged(e, a) }
func (noop) check() error                              { return nil }
func (noop) apply(string, *config.Shaping)             {}
