package toxiproxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper/fault"
)

// A Toxic is one, as the API shows it. It is immutable.
type Toxic struct {
	Attributes effect  `json:"attributes"`
	Name       string  `json:"name"`
	Type       string  `json:"type"`
	Stream     string  `json:"stream"`
	Toxicity   float32 `json:"toxicity"`
}

// toxicChange is the part of a request that an update may have too.
type toxicChange struct {
	Attributes json.RawMessage `json:"attributes"`
	Toxicity   float32         `json:"toxicity"`
	Shared     *bool           `json:"shared"` // as if it were an attribute
}

// toxicRequest is a new toxic, in a request or in a file.
type toxicRequest struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Stream string `json:"stream"`
	toxicChange
}

var directions = map[string]config.Direction{"upstream": config.Up, "downstream": config.Down}

func (t Toxic) direction() config.Direction { return directions[strings.ToLower(t.Stream)] }

// newToxic reads one for a proxy.
func newToxic(body []byte, p Proxy) (Toxic, error) {
	request := toxicRequest{Stream: "downstream", toxicChange: toxicChange{Toxicity: 1}}
	if err := decode(body, &request); err != nil {
		return Toxic{}, err
	}
	t := Toxic{effects[request.Type], cmp.Or(request.Name, request.Type+"_"+request.Stream), request.Type, request.Stream, 0}
	switch {
	case t.direction() == "":
		return t, &Error{"stream was invalid, can be either upstream or downstream", http.StatusBadRequest}
	case t.Attributes == nil:
		return t, &Error{"invalid toxic type", http.StatusBadRequest}
	case p.toxic(t.Name) >= 0:
		return t, &Error{"toxic already exists", http.StatusConflict}
	case len(p.Toxics) == maxToxics:
		return t, badBody(fmt.Errorf("a proxy may have %d toxics", maxToxics))
	}
	return t.with(request.toxicChange, p)
}

// updated returns t with what a request changes.
func (t Toxic) updated(body []byte, p Proxy) (Toxic, error) {
	change := toxicChange{Toxicity: t.Toxicity}
	if err := decode(body, &change); err != nil {
		return t, err
	}
	return t.with(change, p)
}

func (t Toxic) with(change toxicChange, p Proxy) (_ Toxic, err error) {
	if change.Attributes != nil {
		if t.Attributes, err = t.Attributes.merge(change.Attributes); err != nil {
			return t, badBody(err)
		}
	}
	b, isBandwidth := t.Attributes.(bandwidth)
	if isBandwidth && change.Shared != nil {
		b.Shared = *change.Shared
		t.Attributes = b
	}
	t.Toxicity = change.Toxicity
	switch {
	case t.Toxicity < 0 || t.Toxicity > 1:
		err = errors.New("toxicity must be from 0 to 1")
	case b.Shared && t.Toxicity > 0 && t.Toxicity < 1:
		err = errors.New("a shared limit holds for all connections, so its toxicity must be 0 or 1")
	case p.udp() && streamsOnly[t.Type]:
		err = fmt.Errorf("%s is for TCP, and this proxy's protocol is udp", t.Type)
	default:
		err = t.Attributes.check()
	}
	return t, badBody(err)
}

// rules returns the toxic as weir has it: a named rule, drawn for each connection.
func (t Toxic) rules() (rules []config.Rule) {
	add := func(r config.Rule, change func(*config.Shaping)) {
		r.Change(t.direction(), t.Type, change)
		rules = append(rules, r)
	}
	if t.Toxicity > 0 {
		add(config.Rule{Name: t.Name, Chance: fault.Probability(t.Toxicity)}, func(s *config.Shaping) { t.Attributes.apply(t.Name, s) })
	}
	// Only its removal closes a timeout's connections, so those it spares keep its name.
	if _, isTimeout := t.Attributes.(timeout); isTimeout && t.Toxicity < 1 {
		add(config.Rule{Chance: 1}, func(s *config.Shaping) { addCut(s, fault.Cut{Name: t.Name}) })
	}
	return rules
}
