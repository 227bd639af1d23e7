package config

import (
	"errors"
	"slices"
	"strings"
)

// Fault is a bad setting that was left out.
type Fault struct {
	// Setting names it and quotes nothing that was written, so that it may go into an event.
	Setting string
	// Err tells the person who wrote it what is wrong, and may quote the value.
	Err error
}

// Faults are all the bad settings of one load.
type Faults []Fault

// Err returns every fault's error, and nil if there is no fault.
func (faults Faults) Err() error {
	var errs []error
	for _, fault := range faults {
		errs = append(errs, fault.Err)
	}
	return errors.Join(errs...)
}

// Settings names each bad setting, with no value.
func (faults Faults) Settings() []string {
	var names []string
	for _, fault := range faults {
		names = append(names, fault.Setting)
	}
	return names
}

// keepValid returns the defaults with each given setting that Validate accepts, and a fault for each of the others.
// It tries them in turn, so that no package's Validate has to say which setting it blames.
func keepValid(given *Config) (*Config, Faults) {
	if given.Validate() == nil {
		return given, nil
	}
	valid := Default()
	var faults Faults
	for _, step := range steps(changed(&valid, given)) {
		trial := valid
		targets := settings(&trial)
		var keys []string
		for _, s := range step {
			i := slices.IndexFunc(targets, func(target setting) bool { return target.key == s.key })
			targets[i].field.Set(s.field)
			keys = append(keys, s.key)
		}
		err := trial.Validate()
		if err != nil {
			faults = append(faults, Fault{Setting: strings.Join(keys, " with "), Err: err})
			// A sink stays on, so that its events wait in the spool until it is mended.
			trial.Outputs.Unusable = append(slices.Clip(valid.Outputs.Unusable), step[0].connection)
			err = trial.Validate()
		}
		if err == nil {
			valid = trial
		}
	}
	return &valid, faults
}

// steps returns each connection's settings together and then every other setting alone.
// A connection comes first because a sink's other settings are checked only once it is on.
func steps(all []setting) [][]setting {
	var connections, singles [][]setting
	for _, s := range all {
		i := slices.IndexFunc(connections, func(step []setting) bool { return step[0].connection == s.connection })
		switch {
		case s.connection == "":
			singles = append(singles, []setting{s})
		case i < 0:
			connections = append(connections, []setting{s})
		default:
			connections[i] = append(connections[i], s)
		}
	}
	return append(connections, singles...)
}
