package yamldoc

// Setting is the former name of Override.
type Setting = Override

// ParseSetting is the former name of ParseOverride.
func ParseSetting(text string) (Override, error) { return ParseOverride(text) }
