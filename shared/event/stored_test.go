package event

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"
)

// These are the records of format 1, which every later release must read.
func TestFormat1(t *testing.T) {
	e := parseStructuredEvent(t, `,"subject":"é","n":5,"data":{}`)
	e.Accepted, e.Hops, e.Derived = time.Unix(1_800_000_000, 7), 2, true
	for form, record := range map[Form]map[string]string{
		HeaderForm: {
			"backstop-event": "1 1800000000000000007 2d ,n=i", "content-type": "application/json",
			"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/s", "ce-type": "t", "ce-subject": "%C3%A9", "ce-n": "5",
		},
		TextForm: {
			"backstop-event": "1 1800000000000000007 2d ,n=i", "content-type": "application/json", "backstop-wire-subject": "%C3%A9",
			"ce_specversion": "1.0", "ce_id": "1", "ce_source": "/s", "ce_type": "t", "ce_subject": "é", "ce_n": "5",
		},
	} {
		if got := maps.Collect(e.Stored(form)); !maps.Equal(got, record) {
			t.Errorf("form %d is stored as %v", form, got)
		}
		// A map has no order, and nor have some backends' headers.
		for range 20 {
			loaded, err := Load(new(Builder), form, maps.All(record), e.Data)
			if err != nil || !maps.Equal(maps.Collect(loaded.Headers()), maps.Collect(e.Headers())) || loaded.SDK().Extensions()["n"] != int32(5) {
				t.Fatalf("form %d loads as %+v, %v", form, loaded, err)
			}
		}
	}
}

func TestOtherProducersRecordsLoad(t *testing.T) {
	structured := []byte("{" + required + `,"data":1}`)
	for name, c := range map[string]struct {
		form    Form
		headers map[string]string
		value   []byte
	}{
		"structured with no headers": {HeaderForm, nil, structured},
		"structured":                 {TextForm, map[string]string{"content-type": StructuredType}, structured},
		"binary":                     {TextForm, map[string]string{"ce_specversion": "1.0", "ce_id": "1", "ce_source": "/s", "ce_type": "t", "other": "\x00"}, []byte("1")},
	} {
		e, err := Load(new(Builder), c.form, maps.All(c.headers), c.value)
		if err != nil || e.Get("id") != "1" || string(e.Data) != "1" || !e.Accepted.IsZero() {
			t.Errorf("%s: got %+v, %v", name, e, err)
		}
	}
}

func TestNewerFormatIsRejectedAndCanBeWrapped(t *testing.T) {
	headers := map[string]string{"backstop-event": "2 whatever\n"}
	if _, err := Load(new(Builder), HeaderForm, maps.All(headers), nil); !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
	wrapped := WrapMalformed(maps.All(headers), []byte("\xff"))
	if string(wrapped.Data) != "\xff" || !strings.Contains(wrapped.Get("backstopheaders"), "whatever") {
		t.Errorf("got %+v", wrapped)
	}
	assertRoundTrip(t, wrapped)
}
