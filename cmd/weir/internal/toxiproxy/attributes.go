package toxiproxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Test suites use huge numbers to mean "never". Times and sizes are clamped to these bounds,
// which have the same effect, so that the sum over a proxy's toxics cannot overflow.
const (
	maxToxics   = 100
	maxDuration = 30 * 24 * time.Hour
	maxSize     = 1 << 50
)

// toxicAttributes is implemented by one struct for each type of toxic.
type toxicAttributes interface {
	// apply adds the effect of the named toxic to s, which holds the effects of earlier toxics.
	apply(name string, s *config.Shaping)
}

var (
	// toxicTypes holds the default attributes of each type of toxic.
	toxicTypes = map[string]toxicAttributes{
		"latency": latency{}, "bandwidth": bandwidth{}, "slow_close": slowClose{}, "timeout": timeout{}, "reset_peer": resetPeer{},
		"slicer": slicer{}, "limit_data": limitData{}, "packet_loss": packetLoss{}, "noop": noop{},
	}
	tcpOnly = map[string]bool{"slow_close": true, "reset_peer": true, "slicer": true, "limit_data": true}
)

// mergeAttributes returns a copy of current, with the members of a JSON object decoded over it.
func mergeAttributes(current toxicAttributes, object json.RawMessage) (toxicAttributes, error) {
	merged := reflect.New(reflect.TypeOf(current))
	merged.Elem().Set(reflect.ValueOf(current))
	err := json.Unmarshal(object, merged.Interface())
	return merged.Elem().Interface().(toxicAttributes), err
}

// checkAttributes returns an error if a value is out of range. No integer may be negative.
func checkAttributes(attributes toxicAttributes) error {
	switch a := attributes.(type) {
	case slicer:
		if a.AverageSize <= 0 || a.SizeVariation > a.AverageSize {
			return errors.New("average_size must be above 0, and at least size_variation")
		}
	case packetLoss:
		if min(a.LossRate, a.Correlation) < 0 || max(a.LossRate, a.Correlation) > 1 {
			return errors.New("loss_rate and correlation must be from 0 to 1")
		}
	}
	for field, value := range reflect.ValueOf(attributes).Fields() {
		if value.CanInt() && value.Int() < 0 {
			return fmt.Errorf("%s must not be negative", field.Tag.Get("json"))
		}
	}
	return nil
}

// duration returns n units, clamped to maxDuration.
func duration(n int64, unit time.Duration) time.Duration {
	return min(time.Duration(n), maxDuration/unit) * unit
}

func addCut(s *config.Shaping, cut fault.Cut) { s.MoreCuts = append(slices.Clip(s.MoreCuts), cut) }

// discardAndCut blackholes a direction, and adds a cut that counts from the direction's next data
// or its end of stream.
func discardAndCut(s *config.Shaping, cut fault.Cut) {
	s.State = max(s.State, fault.Blackhole)
	cut.TimerStartsOnData = true
	addCut(s, cut)
}

type latency struct {
	Latency int64 `json:"latency"`
	Jitter  int64 `json:"jitter"`
}

func (a latency) apply(_ string, s *config.Shaping) {
	delay, jitter := duration(a.Latency, time.Millisecond), duration(a.Jitter, time.Millisecond)
	if jitter > delay { // A delay cannot be negative, so spread it over 0 to delay+jitter.
		delay = (delay + jitter) / 2
		jitter = delay
	}
	s.Delay, s.Jitter = s.Delay+delay, s.Jitter+jitter
}

type bandwidth struct {
	Rate   int64 `json:"rate"`
	Shared bool  `json:"shared,omitempty"`
}

func (a bandwidth) apply(_ string, s *config.Shaping) {
	limit, rate := &s.ConnectionRate, min(shaper.Rate(a.Rate)*shaper.KB, 1000*shaper.Gbit)
	// weir's default burst is at least one packet, which at a low rate would arrive all at once.
	s.Burst = shaper.Time(5 * time.Millisecond)
	if a.Shared {
		limit = &s.Rate
	}
	if a.Rate == 0 {
		s.State = max(s.State, fault.Stall)
	} else {
		*limit = min(cmp.Or(*limit, rate), rate)
	}
}

type slowClose struct {
	Delay int64 `json:"delay"`
}

func (a slowClose) apply(_ string, s *config.Shaping) {
	s.CloseDelay += duration(a.Delay, time.Millisecond)
}

type timeout struct {
	Timeout int64 `json:"timeout"`
}

func (a timeout) apply(name string, s *config.Shaping) {
	cut := fault.Cut{Name: name, Cleanly: true, FiresOnRemoval: true}
	s.State = max(s.State, fault.Blackhole)
	if a.Timeout > 0 {
		cut.After = shaper.Time(duration(a.Timeout, time.Millisecond))
	}
	addCut(s, cut)
}

// resetPeer has the same attributes as timeout.
type resetPeer timeout

func (a resetPeer) apply(name string, s *config.Shaping) {
	discardAndCut(s, fault.Cut{Name: name, After: shaper.Time(duration(a.Timeout, time.Millisecond))})
}

type slicer struct {
	AverageSize   int64 `json:"average_size"`
	SizeVariation int64 `json:"size_variation"`
	Delay         int64 `json:"delay"`
}

func (a slicer) apply(_ string, s *config.Shaping) {
	const largest = math.MaxInt32 / 4 // This fits a 32-bit int, and is still far more than one write.
	if size := min(a.AverageSize, largest); s.Slice == 0 || size < s.Slice {
		s.Slice, s.SliceSpread = size, int(min(a.SizeVariation, size))
	}
	s.SlicePause += duration(a.Delay, time.Microsecond)
}

type limitData struct {
	Bytes int64 `json:"bytes"`
}

func (a limitData) apply(name string, s *config.Shaping) {
	if a.Bytes == 0 { // As in Toxiproxy, the connection stays open until it carries data.
		discardAndCut(s, fault.Cut{Name: name, After: shaper.Time(0), Cleanly: true})
	} else {
		addCut(s, fault.Cut{Name: name, After: shaper.Bytes(min(a.Bytes, maxSize)), Cleanly: true})
	}
}

type packetLoss struct {
	LossRate    float64 `json:"loss_rate"`
	Correlation float64 `json:"correlation"`
}

// apply uses the two-state Gilbert model. A packet is lost with probability LossRate after a
// delivered packet, and with LossRate+Correlation after a lost packet.
func (a packetLoss) apply(_ string, s *config.Shaping) {
	if a.LossRate == 0 {
		return
	}
	recovery := max(0, 1-a.LossRate-a.Correlation)
	s.Loss = 1 - (1-s.Loss)*fault.Probability(recovery/(recovery+a.LossRate))
	if a.Correlation > 0 && recovery > 0 {
		s.LossBurst = max(s.LossBurst, 1/recovery)
	}
}

type noop struct{}

func (noop) apply(string, *config.Shaping) {}
