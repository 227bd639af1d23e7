// Package must ends a test at an error that it does not expect.
package must

import "testing"

// Succeed fails the test at an error.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get returns a call's value. It panics at an error, since a call's two results leave no room for the test.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
