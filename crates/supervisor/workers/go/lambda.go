//go:build go1.21

// Reads a result that has the shape of AWS Lambda's HTTP response.

package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
)

var shimLambdaFields = []string{
	"statusCode", "statusDescription", "headers", "multiValueHeaders", "cookies", "body", "isBase64Encoded",
}

type shimLambdaResult struct {
	status int
	fields map[string]json.RawMessage
}

// shimAsLambdaResult takes the result as JSON, so that a map and a struct are read alike.
func shimAsLambdaResult(encoded []byte) (result shimLambdaResult, ok bool) {
	if !bytes.Contains(encoded, []byte(`"statusCode"`)) || json.Unmarshal(encoded, &result.fields) != nil {
		return result, false
	}
	for name := range result.fields {
		if !slices.Contains(shimLambdaFields, name) {
			return result, false
		}
	}
	status, err := strconv.ParseUint(shimText(result.fields["statusCode"]), 10, 31)
	result.status = int(status)
	return result, err == nil
}

func (result shimLambdaResult) write(w http.ResponseWriter) error {
	if err := shimCheckStatus(result.status); err != nil {
		return err
	}
	for _, field := range []string{"headers", "multiValueHeaders"} {
		var group map[string]json.RawMessage
		if given := result.fields[field]; given != nil && json.Unmarshal(given, &group) != nil {
			return errors.New("the result's headers must map names to values")
		}
		for name, values := range group {
			shimAddHeader(w.Header(), name, values)
		}
	}
	shimAddHeader(w.Header(), "Set-Cookie", result.fields["cookies"])
	body, kind, err := result.body()
	if err != nil {
		return errors.New("the result has isBase64Encoded, but its body is not base64")
	}
	if len(body) > 0 && w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", kind)
	}
	w.WriteHeader(result.status)
	w.Write(body)
	return nil
}

func (result shimLambdaResult) body() (body []byte, kind string, err error) {
	text := shimText(result.fields["body"])
	if !bytes.HasPrefix(result.fields["body"], []byte(`"`)) {
		return []byte(text), "application/json", nil
	}
	if string(result.fields["isBase64Encoded"]) != "true" {
		return []byte(text), "text/plain; charset=utf-8", nil
	}
	body, err = base64.StdEncoding.DecodeString(text)
	return body, "application/octet-stream", err
}

// shimAddHeader takes one value or a list of them.
func shimAddHeader(header http.Header, name string, given json.RawMessage) {
	var values []json.RawMessage
	if given != nil && json.Unmarshal(given, &values) != nil {
		values = append(values, given)
	}
	for _, value := range values {
		if text := shimText(value); !slices.Contains(header.Values(name), text) {
			header.Add(name, text)
		}
	}
}

// shimText is a string's contents, nothing for null, and else the JSON itself.
func shimText(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
