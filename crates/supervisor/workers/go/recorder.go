//go:build go1.21 && adapter

// Runs the adapter's call: a frame becomes a request, and the response is collected.

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

func shimServe(call shimCall, body []byte) shimAnswer {
	deadline, cancel := context.WithTimeout(context.Background(), time.Duration(call.TimeoutMs)*time.Millisecond)
	defer cancel()
	response := shimRecorder{header: http.Header{}, limit: call.MaxResponseBytes}
	if failure := shimInvoke(&response, shimRequest(call, body).WithContext(deadline)); failure != nil {
		return shimAnswer{Error: failure}
	}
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
	shimSetParams(request, call.Params)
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
		return shimAnswer{Error: shimFail(r.overflow.Error(), "")}
	}
	if err := shimCheckStatus(r.status); err != nil {
		return shimAnswer{Error: shimFail(err.Error(), "")}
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
