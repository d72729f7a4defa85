package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

const (
	apiRoot        = "/api/v1"
	resourcePath   = "/{kind}/{namespace}/{name}"
	requestTimeout = 45 * time.Second
	maxBodyBytes   = 1 << 20
)

// operation handles a request, and returns the value to send as JSON.
type operation func(*http.Request) (any, error)

// buildOperations maps each method and path under apiRoot to its operation.
func (s *Server) buildOperations() map[string]operation {
	const subscription = "/subscriptions" + resourcePath
	return map[string]operation{
		"GET /names":                           s.listNames,
		"GET /topics":                          s.getOverview,
		"GET /topics" + resourcePath:           s.getTopic,
		"GET " + subscription:                  s.withSubscription(getSubscription),
		"POST " + subscription + "/pause":      s.withSubscription(s.pauseSubscription),
		"POST " + subscription + "/resume":     s.withSubscription(s.resumeSubscription),
		"POST " + subscription + "/replay":     s.withSubscription(s.replaySubscription),
		"GET " + subscription + "/parked":      s.withSubscription(listParked),
		"GET " + subscription + "/parked/{id}": s.withSubscription(getParked),
		"POST " + subscription + "/redrive":    s.withSubscription(s.redriveParked),
		"POST " + subscription + "/purge":      s.withSubscription(s.purgeParked),
		"GET /orphans":                         s.listOrphans,
		"POST /orphans/purge":                  s.purgeOrphan,
	}
}

func (op operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	result, err := op(r.WithContext(ctx))
	if err != nil {
		writeProblem(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result) // only the connection can fail
}

func writeProblem(w http.ResponseWriter, err error) {
	p, isProblem := errors.AsType[*Problem](err)
	switch {
	case isProblem:
	case errors.Is(err, engine.ErrPosition):
		p = newProblem(http.StatusBadRequest, err.Error())
	case errors.Is(err, backend.ErrNotFound):
		p = newProblem(http.StatusNotFound, err.Error())
	case errors.Is(err, engine.ErrInUse):
		p = newProblem(http.StatusConflict, err.Error())
	default:
		p = newProblem(http.StatusServiceUnavailable, strings.ReplaceAll(err.Error(), "\n", ": "))
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // only the connection can fail
}

// decodeBody rejects unknown fields, so that a misspelled filter cannot purge every event.
func decodeBody(r *http.Request, target any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(target); err != nil {
		return newBadRequest("the body is not the JSON that this request takes: %.200s", err)
	}
	return nil
}

func parseRef(r *http.Request) model.Ref {
	return model.Ref{Kind: r.PathValue("kind"), Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func newNotServedError(ref model.Ref) error {
	return newProblem(http.StatusNotFound, fmt.Sprintf("this dispatcher serves no %.400s", ref))
}

func (s *Server) listNames(*http.Request) (any, error) {
	names := Names{Topics: []model.Ref{}, Subscriptions: []model.Ref{}}
	for _, t := range s.options.Engine.Topics() {
		names.Topics = append(names.Topics, t.Spec().Ref)
		for _, sub := range t.Subscriptions() {
			names.Subscriptions = append(names.Subscriptions, sub.Spec().Ref)
		}
	}
	return names, nil
}

func (s *Server) getOverview(r *http.Request) (any, error) {
	return Overview{Version: s.options.Version, Time: time.Now(), Topics: describeTopics(r.Context(), s.options.Engine.Topics()...)}, nil
}

func (s *Server) getTopic(r *http.Request) (any, error) {
	t := s.options.Engine.Topic(parseRef(r))
	if t == nil {
		return nil, newNotServedError(parseRef(r))
	}
	return describeTopics(r.Context(), t)[0], nil
}

func (s *Server) withSubscription(op func(*http.Request, *engine.Subscription) (any, error)) operation {
	return func(r *http.Request) (any, error) {
		sub := s.options.Engine.Subscription(parseRef(r))
		if sub == nil {
			return nil, newNotServedError(parseRef(r))
		}
		return op(r, sub)
	}
}

func getSubscription(r *http.Request, sub *engine.Subscription) (any, error) {
	return describeSubscription(r.Context(), sub), nil
}

func (s *Server) pauseSubscription(r *http.Request, sub *engine.Subscription) (any, error) {
	return s.finishCommand(r, sub, sub.Pause(r.Context()), "paused")
}

func (s *Server) resumeSubscription(r *http.Request, sub *engine.Subscription) (any, error) {
	return s.finishCommand(r, sub, sub.Resume(r.Context()), "resumed")
}

func (s *Server) replaySubscription(r *http.Request, sub *engine.Subscription) (any, error) {
	var window Window
	if err := decodeBody(r, &window); err != nil {
		return nil, err
	}
	if window == (Window{}) {
		return nil, newBadRequest("give from, to or both")
	}
	return s.finishCommand(r, sub, sub.Replay(r.Context(), window.From, window.To), "replaying", "start", window.From, "end", window.To)
}

// finishCommand returns err if it is set. Otherwise it logs message with the client's
// address, and returns the subscription's new state.
func (s *Server) finishCommand(r *http.Request, sub *engine.Subscription, err error, message string, logAttributes ...any) (any, error) {
	if err != nil {
		return nil, err
	}
	s.options.Logger.With("subscription", sub.Spec().String()).Info(message, append(logAttributes, "from", r.RemoteAddr)...)
	return getSubscription(r, sub)
}

func (s *Server) listOrphans(r *http.Request) (any, error) {
	orphans, err := s.options.Engine.ListOrphans(r.Context())
	found := Orphans{Items: ensureNonNil(orphans), Message: formatError(err)}
	if s.options.PrivateBackends != nil {
		found.Private = s.options.PrivateBackends()
	}
	return found, nil
}

func (s *Server) purgeOrphan(r *http.Request) (any, error) {
	var o engine.Orphan
	if err := decodeBody(r, &o); err != nil {
		return nil, err
	}
	name := cmp.Or(o.Subscription, &o.Topic)
	if err := s.options.Engine.RemoveOrphan(r.Context(), o); err != nil {
		return nil, fmt.Errorf("cannot purge %.400s: %w", name, err)
	}
	s.options.Logger.Info("stored events purged", "resource", name.String(), "backend", o.Backend, "from", r.RemoteAddr)
	return o, nil
}
