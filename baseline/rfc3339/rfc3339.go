// Package rfc3339 reads the forms of a time that RFC 3339 allows and the time package does not.
package rfc3339

import (
	"fmt"
	"strings"
	"time"
)

// Parse reads a time that may have a space for its T, its letters in lower case, and an offset as date +%z prints it.
func Parse(text string) (time.Time, error) {
	strict := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		parsed, err := time.Parse(layout, strict)
		if err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.80q is not a time with its zone, such as 2027-03-31T18:00:00Z", text)
}
