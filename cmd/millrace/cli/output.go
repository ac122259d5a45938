package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// format is the --output flag.
type format string

func formatFlag(cmd *cobra.Command) *format {
	f := format("table")
	cmd.Flags().VarP(&f, "output", "o", "how to print the answer")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return &f
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "table|json" }

func (f *format) Set(value string) error {
	if value = strings.ToLower(value); value != "table" && value != "json" {
		return errors.New("choose table or json")
	}
	*f = format(value)
	return nil
}

// show prints an answer as JSON, or as the table that rows makes of it.
func show[T any](w io.Writer, f format, answer T, rows func(T) [][]string) error {
	if f == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(answer)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows(answer) {
		for i := range row {
			row[i] = printable(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printable writes as Go escapes whatever a terminal would act on or hide.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !strconv.IsGraphic(r) || r == utf8.RuneError {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

// warn prints a line that is no part of a command's output.
func warn(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("millrace:", printable(fmt.Sprintf(format, args...)))
}
