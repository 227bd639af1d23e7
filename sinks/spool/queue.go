package spool

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// A queue's name is KIND[.ENVIRONMENT]-TARGET[.pages], with a digest for the environment and one for the target.
const expressSuffix = ".pages"

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// QueueName names the queue of a kind of sink at a target, for one environment's events or, with none, for the rest.
func QueueName(kind, environment, target string) string {
	if environment != "" {
		kind += "." + digest(environment)
	}
	return kind + "-" + digest(target)
}

// Express names the queue beside another in which pages overtake its backlog.
func Express(queue string) string { return ordinary(queue) + expressSuffix }

func ordinary(queue string) string { return strings.TrimSuffix(queue, expressSuffix) }

// Destination names the sink that a queue is for, and is also the name of that sink's main queue.
func Destination(queue string) string {
	_, target, _ := strings.Cut(ordinary(queue), "-")
	return Kind(queue) + "-" + target
}

// Kind returns the kind of sink that a queue is for.
func Kind(queue string) string {
	role, _, _ := strings.Cut(queue, "-")
	kind, _, _ := strings.Cut(role, ".")
	return kind
}

func environmentOf(queue string) string {
	role, _, _ := strings.Cut(queue, "-")
	_, environment, _ := strings.Cut(role, ".")
	return environment
}

// Carriers returns, for each destination among some ordinary queues, the queue that takes an environment's events.
func Carriers(queues []string, environment string) (carriers []string) {
	for _, queue := range queues {
		if queue == Destination(queue) {
			carriers = append(carriers, carrier(queues, queue, digest(environment)))
		}
	}
	return carriers
}

func carrier(queues []string, destination, environmentDigest string) string {
	i := slices.IndexFunc(queues, func(queue string) bool {
		return Destination(queue) == destination && environmentOf(queue) == environmentDigest
	})
	if i < 0 {
		return destination
	}
	return ordinary(queues[i])
}
