// The rows of `ps-tally --format tsv`, by function or by address, and the described functions of
// `ps-functions --describe`, for ProfstreamImportProfile.
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

final class ProfstreamProfile
{
    enum Kind { FUNCTION, ADDRESS, MODULE_OFFSET }

    static final class Row
    {
        String thread, table = ""; // a list's rows have no table
        String description = "";
        long samples;
        double percent;
        Kind kind;
        String module; // in lower case; empty for the profile's first image
        long address;  // of the function or the instruction, or the offset in the module
        long start;    // of the function, unless the kind is MODULE_OFFSET
    }

    private static final List<String> COLUMNS =
        List.of("#tid", "table", "samples", "percent", "ms", "ms_per_frame", "name");
    private static final List<String> TABLES = List.of("self", "inclusive", "called-out");

    // The forms of a label, as profstream(5) and ps-tally(1) give them.
    private static final String HEX = "(\\p{XDigit}{1,16})";
    private static final Pattern OTHER_BUILD = Pattern.compile(" \\[\\S+ (0x\\p{XDigit}+|-)\\]$");
    private static final Pattern ADDRESS = Pattern.compile(".*([+-])0x" + HEX + " \\(0x" + HEX + "\\)");
    private static final Pattern NAMED = Pattern.compile(".* \\(0x" + HEX + "\\)");
    private static final Pattern OUTSIDE = Pattern.compile("\\[.*\\]( \\(0x" + HEX + "\\))?");
    private static final Pattern UNNAMED = Pattern.compile("(?:.*!)?FUN_" + HEX);
    private static final Pattern OFFSET = Pattern.compile("(.+?)\\+0x" + HEX + "(?: \\(.*\\))?");
    private static final Pattern MODULE =
        Pattern.compile("([^<:`]+?)(?<!operator|operator )!(?!\\.exe|\\.dll)");

    private static final Pattern LISTED = Pattern.compile(HEX + " [0-9a-f]+ (?:FUN_[0-9a-f]+ \\((.*)\\)|.*)");

    private List<String> header;
    final List<Row> rows = new ArrayList<>();

    // Several reports may be joined in one file, as `cat` leaves them.
    ProfstreamProfile(File file) throws IOException
    {
        String text = new String(Files.readAllBytes(file.toPath()), StandardCharsets.UTF_8);
        if (text.indexOf('\0') >= 0)
            throw new IOException(file + ": is UTF-16 or binary; save the TSV as UTF-8");
        int number = 0;
        for (String line : text.replace("\uFEFF", "").split("\r?\n")) {
            List<String> cells = Arrays.asList(line.split("\t"));
            Matcher listed = LISTED.matcher(line);
            number++;
            if (cells.size() >= COLUMNS.size() && cells.subList(0, COLUMNS.size()).equals(COLUMNS))
                header = cells;
            else if (listed.matches())
                readListed(listed);
            else if (header != null && !line.isBlank())
                readRow(cells, file + ":" + number);
        }
        if (header == null && rows.isEmpty())
            throw new IOException(file +
                                  ": has no header line of `ps-tally --format tsv`, and no descriptions");
    }

    private void readListed(Matcher listed)
    {
        if (listed.group(2) == null)
            return;
        Row row = new Row();
        row.kind = Kind.FUNCTION;
        row.module = "";
        row.address = row.start = hex(listed.group(1));
        row.description = listed.group(2);
        rows.add(row);
    }

    private void readRow(List<String> cells, String place) throws IOException
    {
        if (cells.size() < COLUMNS.size())
            throw new IOException(place + ": a row needs seven tab-separated columns");
        if (!TABLES.contains(cells.get(1)))
            return;
        if (!cells.get(0).matches("\\d+|-") || !cells.get(2).matches("\\d{1,18}") ||
            !cells.get(3).matches("\\d{1,9}(\\.\\d+)?"))
            throw new IOException(place + ": the tid, the samples or the percent is not a number");
        Row row = new Row();
        row.thread = cells.get(0);
        row.table = cells.get(1);
        row.samples = Long.parseLong(cells.get(2));
        row.percent = Double.parseDouble(cells.get(3));
        int column = header.indexOf("description");
        if (column >= 0 && column < cells.size() && !cells.get(column).equals("-"))
            row.description = cells.get(column);
        if (readLabel(row, OTHER_BUILD.matcher(cells.get(6).strip()).replaceFirst("")))
            rows.add(row);
    }

    private static long hex(String digits)
    {
        return Long.parseUnsignedLong(digits, 16);
    }

    // Returns false for a label that gives no place in a module, such as `[outside game code]`.
    private static boolean readLabel(Row row, String label)
    {
        Matcher module = MODULE.matcher(label), address = ADDRESS.matcher(label),
                named = NAMED.matcher(label), unnamed = UNNAMED.matcher(label),
                offset = OFFSET.matcher(label);
        row.module = module.lookingAt() ? module.group(1).toLowerCase(Locale.ROOT) : "";
        if (OUTSIDE.matcher(label).matches())
            return false;
        if (address.matches()) {
            row.kind = Kind.ADDRESS;
            row.address = hex(address.group(3));
            row.start = row.address - hex(address.group(2)) * (address.group(1).equals("+") ? 1 : -1);
        } else if (named.matches() || unnamed.matches()) {
            row.kind = Kind.FUNCTION;
            row.address = row.start = hex(named.matches() ? named.group(1) : unnamed.group(1));
        } else if (offset.matches()) {
            row.kind = Kind.MODULE_OFFSET;
            row.module = offset.group(1).toLowerCase(Locale.ROOT);
            row.address = hex(offset.group(2));
        }
        return row.kind != null;
    }
}
