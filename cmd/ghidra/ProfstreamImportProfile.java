// Shows `ps-tally --format tsv` and `ps-functions --describe` as comments and bookmarks, in place of the
// last import. See profstream-disassemblers(7).
// @category profstream
import ghidra.app.script.GhidraScript;
import ghidra.program.model.address.Address;
import ghidra.program.model.listing.BookmarkType;
import ghidra.program.model.listing.CodeUnit;
import ghidra.program.model.listing.Instruction;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

public class ProfstreamImportProfile extends GhidraScript
{
    private static final double COMMENT_PERCENT = 0.1, BOOKMARK_PERCENT = 1;
    private static final int MOST_THREADS = 3, FEWEST_TO_GUESS_MODULE = 3;
    private static final String CATEGORY = "profstream";
    // A line that the user has added to is the user's, so the whole line must match.
    private static final String OUR_LINE =
        "\\[profstream\\] ([a-z ]+ [0-9.]+% \\(\\d+\\), )+(thread \\d+|all threads)";
    private static final String OUR_DESCRIPTION = "\\[profstream\\] \\(.*\\)";

    // What one thread spent at one place.
    private static final class Cost
    {
        String thread;
        final Map<String, Long> samples = new LinkedHashMap<>(); // by the title that the comment gives them
        final Map<String, Double> percents = new HashMap<>();

        double most()
        {
            return percents.values().stream().max(Double::compare).orElse(0.0);
        }

        // The time that is spent here, and not in another function of the program.
        double own()
        {
            return percents.getOrDefault("self", 0.0) + percents.getOrDefault("called out", 0.0);
        }

        String line()
        {
            StringBuilder line = new StringBuilder("[profstream] ");
            for (String title : List.of("self", "total", "called out", "in this call"))
                if (samples.containsKey(title))
                    line.append(String.format(Locale.ROOT, "%s %.2f%% (%d), ", title, percents.get(title),
                                              samples.get(title)));
            return line + (thread.equals("-") ? "all threads" : "thread " + thread);
        }
    }

    // Each has the costs by address, and then by thread.
    private final Map<Address, Map<String, Cost>> functions = new TreeMap<>(), instructions = new TreeMap<>();
    private final Map<Address, String> descriptions = new TreeMap<>();
    private ProfstreamAddresses addresses;

    @Override protected void run() throws Exception
    {
        File file = askFile("Profile from ps-tally --format tsv", "Import");
        List<ProfstreamProfile.Row> rows = new ProfstreamProfile(file).rows;
        addresses = new ProfstreamAddresses(currentProgram);
        gather(rows, chooseModule(rows));
        if (!rows.isEmpty() && functions.isEmpty() && instructions.isEmpty() && descriptions.isEmpty())
            throw new IOException(file + ": has no functions that fit " + currentProgram.getName() +
                                  "; it may be of another build, or need ps-resolve -a");
        describe();
        if (!rows.isEmpty() && rows.stream().allMatch(row -> row.table.isEmpty()))
            return;
        removeLastImport(rows.isEmpty() ? OUR_LINE + "|" + OUR_DESCRIPTION : OUR_LINE);
        Map<Address, String> bookmarks = new TreeMap<>();
        int instructionCount = annotate(instructions, false, bookmarks);
        int functionCount = annotate(functions, true, bookmarks);
        bookmarks.forEach((address, text)
                              -> currentProgram.getBookmarkManager().setBookmark(address, BookmarkType.INFO,
                                                                                 CATEGORY, text));
        println("Commented " + functionCount + " functions and " + instructionCount +
                " instructions, and set " + bookmarks.size() + " bookmarks");
    }

    private boolean isThisProgram(String module)
    {
        String path = String.valueOf(currentProgram.getExecutablePath());
        return module.equalsIgnoreCase(currentProgram.getName()) ||
            module.equalsIgnoreCase(path.replaceFirst(".*[/\\\\]", ""));
    }

    // Returns the module whose labels are of this program, or null. The first image's labels name no module,
    // and a program may have been renamed, so the test is whether a module's functions start where ours do.
    private String chooseModule(List<ProfstreamProfile.Row> rows)
    {
        Map<String, Set<Long>> starts = new TreeMap<>();
        for (ProfstreamProfile.Row row : rows)
            if (row.kind != ProfstreamProfile.Kind.MODULE_OFFSET)
                starts.computeIfAbsent(row.module, module -> new HashSet<>()).add(row.start);
        boolean isNamed = starts.keySet().stream().anyMatch(this::isThisProgram);
        String best = null;
        long most = 0;
        for (String module : starts.keySet()) {
            long hits = starts.get(module)
                            .stream()
                            .filter(start -> getFunctionAt(addresses.toGhidra(start)) != null)
                            .count();
            boolean mayBeOurs =
                isNamed ? isThisProgram(module) : module.isEmpty() || hits >= FEWEST_TO_GUESS_MODULE;
            if (mayBeOurs && hits > most && hits * 2 >= starts.get(module).size()) {
                best = module;
                most = hits;
            }
        }
        return best;
    }

    private void gather(List<ProfstreamProfile.Row> rows, String module)
    {
        Map<String, ProfstreamProfile.Row> leaves = new HashMap<>();
        for (ProfstreamProfile.Row row : rows) {
            Address start = addresses.toGhidra(row.start);
            if (!row.description.isEmpty() && row.module.equals(module) && getFunctionAt(start) != null)
                descriptions.put(start, row.description);
            if (row.table.isEmpty())
                continue;
            if (row.kind == ProfstreamProfile.Kind.MODULE_OFFSET) {
                if (row.table.equals("self") && isThisProgram(row.module))
                    addLeaf(addresses.offsetToGhidra(row.address), row);
            } else if (row.module.equals(module) && row.kind == ProfstreamProfile.Kind.FUNCTION) {
                String title = row.table.replace("inclusive", "total").replace('-', ' ');
                add(functions, addresses.toGhidra(row.address), row.thread, title, row.samples, row.percent);
            } else if (row.module.equals(module) && row.table.equals("self")) {
                addLeaf(addresses.toGhidra(row.address), row);
                leaves.put(row.thread + " " + row.address, row);
            }
        }
        for (ProfstreamProfile.Row row : rows)
            if (row.kind == ProfstreamProfile.Kind.ADDRESS && row.module.equals(module) &&
                row.table.equals("inclusive"))
                addCall(row,
                        leaves.getOrDefault(row.thread + " " + row.address, new ProfstreamProfile.Row()));
    }

    private void addLeaf(Address address, ProfstreamProfile.Row row)
    {
        add(instructions, address, row.thread, "self", row.samples, row.percent);
    }

    // What an address has beyond its own samples, it has as a return address. That belongs to the call before
    // it.
    private void addCall(ProfstreamProfile.Row row, ProfstreamProfile.Row leaf)
    {
        Instruction call = getInstructionContaining(addresses.toGhidra(row.address - 1));
        if (call != null && call.getFlowType().isCall() && row.samples > leaf.samples) {
            long samples = row.samples - leaf.samples;
            add(instructions, call.getAddress(), row.thread, "in this call", samples,
                row.percent * samples / row.samples);
        }
    }

    private void add(Map<Address, Map<String, Cost>> places, Address address, String thread, String title,
                     long samples, double percent)
    {
        if (!currentProgram.getMemory().contains(address))
            return;
        Cost cost = places.computeIfAbsent(address, key -> new TreeMap<>())
                        .computeIfAbsent(thread, key -> new Cost());
        cost.thread = thread;
        cost.samples.merge(title, samples, Math::max);
        cost.percents.merge(title, percent, Math::max);
    }

    private void describe()
    {
        descriptions.forEach((address, description) -> {
            String old = getPlateComment(address), kept = old == null ? null
                                                                      : withoutLines(old, OUR_DESCRIPTION);
            // Ghidra would make a link of an annotation, and the text is the program's.
            String line = "[profstream] (" + description.replace("{@", "{ @") + ")";
            setPlateComment(address, kept == null ? line : kept + "\n" + line);
        });
        if (!descriptions.isEmpty())
            println("Described " + descriptions.size() + " functions");
    }

    private void removeLastImport(String ours) throws Exception
    {
        List<Address> commented = new ArrayList<>();
        currentProgram.getListing()
            .getCommentAddressIterator(currentProgram.getMemory(), true)
            .forEachRemaining(commented::add);
        for (Address address : commented) {
            String plate = getPlateComment(address), pre = getPreComment(address);
            if (plate != null && !plate.equals(withoutLines(plate, ours)))
                setPlateComment(address, withoutLines(plate, ours));
            if (pre != null && !pre.equals(withoutLines(pre, ours)))
                setPreComment(address, withoutLines(pre, ours));
        }
        currentProgram.getBookmarkManager().removeBookmarks(BookmarkType.INFO, CATEGORY, monitor);
    }

    // Returns null if no line is left.
    private static String withoutLines(String comment, String ours)
    {
        List<String> lines = new ArrayList<>(Arrays.asList(comment.split("\n", -1)));
        lines.removeIf(line -> line.matches(ours));
        return lines.isEmpty() ? null : String.join("\n", lines);
    }

    // Returns the number of comments, and adds to `bookmarks`.
    private int annotate(Map<Address, Map<String, Cost>> places, boolean areFunctions,
                         Map<Address, String> bookmarks)
    {
        int count = 0;
        for (Address address : places.keySet()) {
            List<Cost> costs = new ArrayList<>(places.get(address).values());
            costs.removeIf(cost -> cost.most() < COMMENT_PERCENT);
            // Ghidra would put the comment on whichever code unit holds the address, in place of its own.
            CodeUnit holder = currentProgram.getListing().getCodeUnitContaining(address);
            if (costs.isEmpty() || holder == null || !holder.getAddress().equals(address))
                continue;
            costs.sort(Comparator.comparingDouble(Cost::most).reversed());
            String comment = areFunctions ? getPlateComment(address) : getPreComment(address);
            for (Cost cost : costs.subList(0, Math.min(costs.size(), MOST_THREADS)))
                comment = comment == null ? cost.line() : comment + "\n" + cost.line();
            if (areFunctions)
                setPlateComment(address, comment);
            else
                setPreComment(address, comment);
            count++;
            Cost hottest = costs.stream().max(Comparator.comparingDouble(Cost::own)).get();
            if (hottest.own() >= BOOKMARK_PERCENT)
                bookmarks.put(address, hottest.line());
        }
        return count;
    }
}
