//go:build go1.21

// The calling rules: every form of handler becomes an http.Handler, which answers calls.

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"
	"runtime"
	"strings"
	"unicode/utf8"
)

const shimMaxMessage = 1000

// shimReturned carries an event handler's error out of ServeHTTP.
type shimReturned struct{ err error }

type shimFailure struct {
	message, trace string
}

func shimHandler() (http.Handler, error) {
	if shimIsUnset(shimEntry()) {
		return nil, fmt.Errorf("%s is nil; set it where it is declared or in init, since main never runs", shimSymbol)
	}
	switch handler := shimEntry().(type) {
	case http.Handler:
		return handler, nil
	case func(http.ResponseWriter, *http.Request):
		return http.HandlerFunc(handler), nil
	case func(context.Context, http.ResponseWriter, *http.Request):
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(r.Context(), w, r) }), nil
	case func(map[string]any) (any, error):
		if shimIsApp() {
			return nil, fmt.Errorf("%s takes an event, so it is no application; set handler_style to event", shimSymbol)
		}
		return shimEventHandler(handler), nil
	}
	return nil, fmt.Errorf("%s is a %T; it must be a func(http.ResponseWriter, *http.Request), "+
		"the same with a context.Context first, an http.Handler, or a func(map[string]any) (any, error)",
		shimSymbol, shimEntry())
}

func shimIsUnset(entry any) bool {
	switch value := reflect.ValueOf(entry); value.Kind() {
	case reflect.Func:
		return value.IsNil()
	case reflect.Pointer:
		// A handler's own type may work with a nil receiver.
		_, isMux := entry.(*http.ServeMux)
		return value.IsNil() && (isMux || shimIsApp())
	}
	return entry == nil
}

type shimEventHandler func(map[string]any) (any, error)

func (handler shimEventHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // It is in memory.
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	// The JSON decoder would replace each such byte, and say nothing.
	if !utf8.Valid(body) {
		http.Error(w, "the request's body is not UTF-8", http.StatusBadRequest)
		return
	}
	event := map[string]any{}
	if len(body) > 0 && (json.Unmarshal(body, &event) != nil || event == nil) {
		http.Error(w, "the request's body is not a JSON object", http.StatusBadRequest)
		return
	}
	result, err := handler(event)
	if err != nil {
		panic(shimReturned{err})
	}
	switch result := result.(type) {
	case nil:
	case string:
		io.WriteString(w, result)
	case []byte:
		w.Write(result)
	default:
		encoded, err := json.Marshal(result)
		if err != nil {
			panic(shimReturned{err})
		}
		if described, ok := shimAsLambdaResult(encoded); ok {
			if err := described.write(w); err != nil {
				panic(shimReturned{err})
			}
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Write(encoded)
	}
}

// shimInvoke runs the handler, and returns how it failed, if it did.
func shimInvoke(w http.ResponseWriter, r *http.Request) (failure *shimFailure) {
	handler, err := shimHandler()
	if err != nil {
		return shimFail(err.Error(), "")
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case shimReturned:
			failure = shimFail(fmt.Sprintf("%s failed: %v", shimSymbol, cause.err), "")
		default:
			// A reverse proxy stops in this way when its caller leaves.
			if cause != http.ErrAbortHandler || r.Context().Err() == nil {
				failure = shimPanicked(cause)
			}
		}
	}()
	handler.ServeHTTP(w, r)
	return nil
}

func shimCheckStatus(status int) error {
	if status < 200 || status > 599 {
		return fmt.Errorf("the status %d is not 200 to 599", status)
	}
	return nil
}

func shimFail(message, trace string) *shimFailure {
	return &shimFailure{strings.Join(strings.Fields(message), " "), trace}
}

// shimPanicked must be called while the stack still holds the panic's frames.
func shimPanicked(cause any) *shimFailure {
	_, ownFile, _, _ := runtime.Caller(0)
	root := path.Dir(ownFile) + "/"
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	place, trace := "", ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "shimInvoke") {
			break
		}
		file, inRoot := strings.CutPrefix(frame.File, root)
		if strings.HasPrefix(file, "0-console") || strings.HasPrefix(frame.Function, "runtime.") {
			continue
		}
		if inRoot && place == "" && !strings.HasPrefix(file, "vendor/") {
			place = fmt.Sprintf(" (%s:%d)", file, frame.Line)
		}
		trace += fmt.Sprintf("%s\n\t%s:%d\n", frame.Function, file, frame.Line)
	}
	return shimFail(fmt.Sprintf("panic: %.*s%s", shimMaxMessage, fmt.Sprint(cause), place), trace)
}
