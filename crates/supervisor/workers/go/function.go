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
	"net/url"
	"path"
	"runtime"
	"strings"
	"time"
)

const shimMaxMessage = 1000

// shimReturned carries an event handler's error out of ServeHTTP.
type shimReturned struct{ err error }

func shimHandler() http.Handler {
	switch handler := shimEntry().(type) {
	case http.Handler:
		return handler
	case func(http.ResponseWriter, *http.Request):
		return http.HandlerFunc(handler)
	case func(context.Context, http.ResponseWriter, *http.Request):
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(r.Context(), w, r) })
	case func(map[string]any) (any, error):
		return shimEventHandler(handler)
	}
	return nil
}

type shimEventHandler func(map[string]any) (any, error)

func (handler shimEventHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // It is in memory.
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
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

func shimServe(call shimCall, body []byte) (answer shimAnswer) {
	handler := shimHandler()
	if handler == nil {
		return shimFail(fmt.Sprintf("%s is a %T; it must be a func(http.ResponseWriter, *http.Request), "+
			"the same with a context.Context first, an http.Handler, or a func(map[string]any) (any, error)",
			shimSymbol, shimEntry()), "")
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case shimReturned:
			answer = shimFail(fmt.Sprintf("%s failed: %v", shimSymbol, cause.err), "")
		default:
			answer = shimPanicked(cause)
		}
	}()
	deadline, cancel := context.WithTimeout(context.Background(), time.Duration(call.TimeoutMs)*time.Millisecond)
	defer cancel()
	response := shimRecorder{header: http.Header{}, limit: call.MaxResponseBytes}
	handler.ServeHTTP(&response, shimRequest(call, body).WithContext(deadline))
	return response.answer()
}

func shimRequest(call shimCall, body []byte) *http.Request {
	target := &url.URL{Path: call.Path, RawPath: call.Path, RawQuery: call.Query}
	if decoded, err := url.PathUnescape(call.Path); err == nil {
		target.Path = decoded
	}
	request := &http.Request{
		Method: call.Method, URL: target, RequestURI: target.RequestURI(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	for _, header := range call.Headers {
		request.Header.Add(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	request.Header.Del("Host")
	// Go 1.21 has no path values.
	if values, ok := any(request).(interface{ SetPathValue(name, value string) }); ok {
		for name, value := range call.Params {
			values.SetPathValue(name, value)
		}
	}
	return request
}

// shimRecorder is the handler's http.ResponseWriter.
type shimRecorder struct {
	header   http.Header
	status   int
	body     []byte
	limit    int
	overflow error
}

func (r *shimRecorder) Header() http.Header { return r.header }

func (r *shimRecorder) Flush() {}

func (r *shimRecorder) WriteHeader(status int) {
	if r.status == 0 && status/100 != 1 {
		r.status = status
	}
}

func (r *shimRecorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.limit > 0 && len(r.body)+len(data) > r.limit {
		r.overflow = fmt.Errorf("the response is over the limit of %d bytes", r.limit)
		return 0, r.overflow
	}
	r.body = append(r.body, data...)
	return len(data), nil
}

func (r *shimRecorder) answer() shimAnswer {
	r.WriteHeader(http.StatusOK)
	if r.overflow != nil {
		return shimFail(r.overflow.Error(), "")
	}
	if r.status < 200 || r.status > 599 {
		return shimFail(fmt.Sprintf("the status %d is not 200 to 599", r.status), "")
	}
	if _, set := r.header["Content-Type"]; !set && len(r.body) > 0 {
		r.header.Set("Content-Type", http.DetectContentType(r.body))
	}
	answer := shimAnswer{Status: r.status, body: r.body}
	for name, values := range r.header {
		for _, value := range values {
			answer.Headers = append(answer.Headers, [2]string{strings.ToLower(name), value})
		}
	}
	return answer
}

func shimFail(message, trace string) shimAnswer {
	return shimAnswer{Error: &shimFailure{strings.Join(strings.Fields(message), " "), trace}}
}

// shimPanicked must be called while the stack still holds the panic's frames.
func shimPanicked(cause any) shimAnswer {
	_, ownFile, _, _ := runtime.Caller(0)
	root := path.Dir(ownFile) + "/"
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	place, trace := "", ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "shimServe") {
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
