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

// An apiToxic is a toxic as the API shows it. It is immutable.
type apiToxic struct {
	Attributes toxicAttributes `json:"attributes"`
	Name       string          `json:"name"`
	Type       string          `json:"type"`
	Stream     string          `json:"stream"`
	Toxicity   float32         `json:"toxicity"`
}

// A toxicChange holds the fields of a toxic that an update can change.
type toxicChange struct {
	Attributes json.RawMessage `json:"attributes"`
	Toxicity   float32         `json:"toxicity"`
	Shared     *bool           `json:"shared"` // This is another way to set a bandwidth toxic's shared attribute.
}

// A toxicRequest is a new toxic, in a request or in a file.
type toxicRequest struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Stream string `json:"stream"`
	toxicChange
}

var directions = map[string]config.Direction{"upstream": config.Up, "downstream": config.Down}

func (t apiToxic) direction() config.Direction { return directions[strings.ToLower(t.Stream)] }

// newToxic decodes and validates a toxic that is to be added to p.
func newToxic(body []byte, p apiProxy) (apiToxic, error) {
	request := toxicRequest{Stream: "downstream", toxicChange: toxicChange{Toxicity: 1}}
	if err := decode(body, &request); err != nil {
		return apiToxic{}, err
	}
	name := cmp.Or(request.Name, request.Type+"_"+request.Stream)
	t := apiToxic{Attributes: toxicTypes[request.Type], Name: name, Type: request.Type, Stream: request.Stream}
	switch {
	case t.direction() == "":
		return t, &apiError{"stream was invalid, can be either upstream or downstream", http.StatusBadRequest}
	case t.Attributes == nil:
		return t, &apiError{"invalid toxic type", http.StatusBadRequest}
	case p.toxicIndex(t.Name) >= 0:
		return t, &apiError{"toxic already exists", http.StatusConflict}
	case len(p.Toxics) == maxToxics:
		return t, badBody(fmt.Errorf("a proxy may have at most %d toxics", maxToxics))
	}
	return t.with(request.toxicChange, p)
}

// with returns a copy of t with a change applied, and checks that the result is valid for p.
func (t apiToxic) with(change toxicChange, p apiProxy) (_ apiToxic, err error) {
	if change.Attributes != nil {
		if t.Attributes, err = mergeAttributes(t.Attributes, change.Attributes); err != nil {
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
		err = errors.New("a shared limit applies to all connections, so its toxicity must be 0 or 1")
	case p.isUDP() && tcpOnly[t.Type]:
		err = fmt.Errorf("%s works only with TCP, but this proxy's protocol is udp", t.Type)
	default:
		err = checkAttributes(t.Attributes)
	}
	return t, badBody(err)
}

// rules translates the toxic into weir's rules. The main rule has the toxic's name, and applies
// to each connection with a probability equal to the toxicity.
func (t apiToxic) rules() (rules []config.Rule) {
	add := func(r config.Rule, change func(*config.Shaping)) {
		r.Change(t.direction(), t.Type, change)
		rules = append(rules, r)
	}
	if t.Toxicity > 0 {
		add(config.Rule{Name: t.Name, Chance: fault.Probability(t.Toxicity)}, func(s *config.Shaping) { t.Attributes.apply(t.Name, s) })
	}
	// A timeout toxic closes its connections when it is removed, but not when its toxicity is
	// lowered. So every connection gets an inactive cut with the toxic's name, which shows that
	// the toxic still exists.
	if _, isTimeout := t.Attributes.(timeout); isTimeout && t.Toxicity < 1 {
		add(config.Rule{Chance: 1}, func(s *config.Shaping) { addCut(s, fault.Cut{Name: t.Name}) })
	}
	return rules
}
