package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"mcptap/sinks"
)

const (
	// failurePause keeps the retries of every connection from reaching an endpoint that is failing.
	failurePause = 5 * time.Second
	// acceptanceWait is how long a token is offered with no broker taking it, after which it may have been revoked.
	acceptanceWait = 30 * time.Second
)

// tokenCache is a tokenSource that fetches a token when a connection needs one, and never in the background of an idle tap.
type tokenCache struct {
	fetch func(context.Context) (token string, lifetime time.Duration, err error)

	mu              sync.Mutex
	current         string
	renewAt, expiry time.Time
	// offered is when the token was first offered since a broker last took it, or zero.
	offered time.Time
	// failure is the latest fetch's error, which stands until retryAt.
	failure error
	retryAt time.Time
	// fetching is closed when the fetch under way ends, and nil without one.
	fetching chan struct{}
}

func (c *tokenCache) token(ctx context.Context) (string, error) {
	if fetched := c.renewIfDue(); fetched != nil {
		select {
		case <-fetched:
		case <-ctx.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	switch {
	case now.Before(c.expiry):
		// An endpoint that fails costs nothing while the last token is good.
		if c.offered.IsZero() {
			c.offered = now
		}
		return c.current, nil
	case c.failure != nil:
		return "", c.failure
	}
	return "", errors.New("the OAuth token endpoint has not given a valid token in time")
}

func (c *tokenCache) accepted(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token == c.current {
		c.offered = time.Time{}
	}
}

// renewIfDue returns a channel that is closed once the renewal has ended, or nil if there is none to wait for.
func (c *tokenCache) renewIfDue() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	doubted := !c.offered.IsZero() && now.Sub(c.offered) >= acceptanceWait
	due := doubted || !now.Before(c.renewAt)
	if due && c.fetching == nil && !now.Before(c.retryAt) {
		c.fetching = make(chan struct{})
		go c.renew()
	}
	return c.fetching
}

// renew outlives the connection that asked, whose short timeout a slow endpoint might never meet.
func (c *tokenCache) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), sinks.RequestTimeout)
	defer cancel()
	token, lifetime, err := c.fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.fetching)
	c.fetching = nil
	c.failure = err
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	now := time.Now().Round(0)
	if err != nil || lifetime <= 0 {
		c.retryAt = time.Now().Add(failurePause)
		return
	}
	c.current = token
	c.offered = time.Time{}
	c.renewAt = now.Add(lifetime / 5 * 4)
	c.expiry = now.Add(lifetime)
}
