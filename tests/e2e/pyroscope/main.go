// Stands in for Pyroscope's ingest API on loopback, with the JFR parser that Pyroscope uses, and with its default
// limits and the statuses that it gives for them.
// It prints its URL, and then a line of JSON for each upload that it accepts.
//
//	pyroscope MOOD_FILE [CERTIFICATE KEY]
//
// While MOOD_FILE holds an HTTP status, or "hang", that is the answer to every request. With a service's name after the
// status, it is the answer to that service alone. "any age" lifts the limit on age.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/pprof/profile"
	"github.com/grafana/jfr-parser/pprof"
)

type upload struct {
	Service       string            `json:"service"`
	Labels        map[string]string `json:"labels"`
	Start         int64             `json:"start"`
	End           int64             `json:"end"`
	Authorization string            `json:"authorization"`
	Tenant        string            `json:"tenant"`
	Totals        map[string]int64  `json:"totals"` // by sample type, such as "process_cpu:cpu"
	Functions     map[string]bool   `json:"functions"`
	Spans         map[string]int64  `json:"spans"` // by "TYPE TRACE SPAN NAME ENDPOINT"
	samples       int               // of its largest profile
	bytes         int               // of all its profiles, as pprof
}

const (
	maxSamples = 16000
	maxBytes   = 2 << 20
	maxAge     = time.Hour
)

var (
	namePattern = regexp.MustCompile(`^([\w.-]+)\{(\w+=[^{},=]+(?:,\w+=[^{},=]+)*)\}$`)
	printing    sync.Mutex
)

func number(request *http.Request, name string, otherwise int64) int64 {
	value, err := strconv.ParseInt(request.URL.Query().Get(name), 10, 64)
	if err != nil {
		return otherwise
	}
	return value
}

func parse(request *http.Request, body []byte) (*upload, error) {
	name := namePattern.FindStringSubmatch(request.URL.Query().Get("name"))
	if name == nil {
		return nil, fmt.Errorf("bad parameters: %s", request.URL.RawQuery)
	}
	result := &upload{
		Service: name[1], Start: number(request, "from", 0), End: number(request, "until", 0),
		Authorization: request.Header.Get("Authorization"), Tenant: request.Header.Get("X-Scope-OrgID"),
		Labels: map[string]string{}, Totals: map[string]int64{}, Functions: map[string]bool{},
		Spans: map[string]int64{},
	}
	for _, label := range strings.Split(name[2], ",") {
		key, value, _ := strings.Cut(label, "=")
		result.Labels[key] = value
	}
	switch request.URL.Query().Get("format") {
	case "jfr":
		recording, labels, err := unpack(request.Header.Get("Content-Type"), body)
		if err != nil {
			return nil, err
		}
		return result, result.addJFR(recording, labels, number(request, "sampleRate", 100))
	case "pprof":
		return result, result.addPprof("memory", body)
	}
	return nil, fmt.Errorf("unknown format: %s", request.URL.RawQuery)
}

// JFR comes alone, or in a form with a table of labels. Only the parts that have a file name count.
func unpack(contentType string, body []byte) ([]byte, *pprof.LabelsSnapshot, error) {
	labels := &pprof.LabelsSnapshot{}
	kind, parameters, err := mime.ParseMediaType(contentType)
	if err != nil || kind != "multipart/form-data" {
		return body, labels, err
	}
	files := map[string][]byte{}
	for form := multipart.NewReader(bytes.NewReader(body), parameters["boundary"]); ; {
		part, err := form.NextPart()
		if err == io.EOF {
			return files["jfr"], labels, labels.UnmarshalVT(files["labels"])
		}
		if err == nil && part.FileName() != "" {
			files[part.FormName()], err = io.ReadAll(part)
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

func (result *upload) addJFR(body []byte, labels *pprof.LabelsSnapshot, rate int64) error {
	input := &pprof.ParseInput{StartTime: time.Unix(0, result.Start), EndTime: time.Unix(0, result.End), SampleRate: rate}
	profiles, err := pprof.ParseJFR(body, input, labels)
	if err != nil {
		return err
	}
	for _, each := range profiles.Profiles {
		encoded, err := each.Profile.MarshalVT()
		if err == nil {
			err = result.addPprof(each.Metric, encoded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (result *upload) addPprof(metric string, body []byte) error {
	parsed, err := profile.ParseData(body)
	if err != nil {
		return err
	}
	if parsed.TimeNanos != result.Start {
		return fmt.Errorf("the profile starts at %d, and its upload at %d", parsed.TimeNanos, result.Start)
	}
	result.samples = max(result.samples, len(parsed.Sample))
	result.bytes += len(body)
	for _, sample := range parsed.Sample {
		for i, value := range sample.Value {
			result.Totals[metric+":"+parsed.SampleType[i].Type] += value
		}
		if span := append(sample.Label["span_id"], sample.Label["profile_id"]...); len(span) > 0 {
			key := append([]string{metric}, sample.Label["trace_id"]...)
			key = append(append(append(key, span...), sample.Label["span_name"]...), sample.Label["endpoint"]...)
			result.Spans[strings.Join(key, " ")] += sample.Value[len(sample.Value)-1]
		}
	}
	for _, function := range parsed.Function {
		result.Functions[function.Name] = true
	}
	return nil
}

func refusal(result *upload, anyAge bool) (int, string) {
	invalid := fmt.Sprintf("pushing IngestInput-pprof failed invalid_argument: profile with labels '%v' ", result.Labels)
	switch {
	case result.bytes > maxBytes:
		return http.StatusTooManyRequests, "push rate limit exceeded"
	case result.samples > maxSamples:
		return http.StatusUnprocessableEntity, invalid + "exceeds the samples count limit"
	case !anyAge && time.Since(time.Unix(0, result.Start)) > maxAge:
		return http.StatusUnprocessableEntity, invalid + "is outside of ingestion window"
	}
	return 0, ""
}

func ingest(response http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	mood, _ := os.ReadFile(os.Args[1])
	if string(mood) == "hang" {
		<-request.Context().Done()
		return
	}
	statusText, service, _ := strings.Cut(string(mood), " ")
	if status, err := strconv.Atoi(statusText); err == nil && strings.HasPrefix(request.URL.Query().Get("name"), service) {
		http.Error(response, "not in the mood", status)
		return
	}
	result, err := parse(request, body)
	if err != nil {
		http.Error(response, "parsing IngestInput-pprof failed "+err.Error(), http.StatusUnprocessableEntity)
		return
	}
	if status, message := refusal(result, string(mood) == "any age"); status != 0 {
		http.Error(response, message, status)
		return
	}
	printing.Lock()
	defer printing.Unlock()
	json.NewEncoder(os.Stdout).Encode(result)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /ingest", ingest)
	if len(os.Args) == 4 {
		fmt.Printf("https://%s\n", listener.Addr())
		log.Fatal(http.ServeTLS(listener, nil, os.Args[2], os.Args[3]))
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
