// Mock STATE SCRIPT FILE: run a script against a mock of Ghidra, and print the new state. ../ida.py describes that.
package mock;

import ghidra.program.model.address.*;
import ghidra.program.model.listing.*;
import ghidra.program.model.mem.*;
import ghidra.program.model.symbol.*;
import ghidra.util.task.*;
import java.io.File;
import java.nio.*;
import java.nio.file.*;
import java.util.*;

public abstract class Mock {
    static String name, argument;
    static Address base;
    static ByteBuffer page;
    static final Map<Address, Function> functions = new TreeMap<>();
    static final List<Range> calls = new ArrayList<>(), data = new ArrayList<>();
    static final Map<Address, String> plate = new TreeMap<>(), pre = new TreeMap<>();
    static final List<Bookmark> bookmarks = new ArrayList<>();

    record Bookmark(Address address, String category, String text) {}
    record At(long getOffset) implements Address {
        public Address addWrap(long displacement) { return new At(getOffset + displacement); }
        public int compareTo(Address other) { return Long.compareUnsigned(getOffset, other.getOffset()); }
    }
    record Range(Address getMinAddress, Address getMaxAddress) implements AddressRange {
        public boolean contains(Address a) { return getMinAddress.compareTo(a) <= 0 && a.compareTo(getMaxAddress) <= 0; }
    }
    record Body(List<AddressRange> ranges) implements AddressSetView {
        public Iterator<AddressRange> iterator() { return ranges.iterator(); }
        public boolean contains(Address a) { return ranges.stream().anyMatch(range -> range.contains(a)); }
    }
    record Named(String getName, Address getEntryPoint, AddressSetView getBody) implements Function {
        public String getName(boolean withNamespace) { return getName; }
    }
    record Code(Address getAddress, FlowType getFlowType) implements Instruction {}
    record Block(String getName, boolean isOverlay) implements MemoryBlock {}

    static class State implements Program, Memory, BookmarkManager, Listing {
        public String getName() { return name; }
        public String getExecutablePath() { return "/C:/Games/" + name; }
        public Address getImageBase() { return base; }
        public Memory getMemory() { return this; }
        public BookmarkManager getBookmarkManager() { return this; }
        public FunctionManager getFunctionManager() { return forward -> functions.values(); }
        public Listing getListing() { return this; }
        public CodeUnit getCodeUnitContaining(Address a) {
            for (List<Range> units : List.of(calls, data))
                for (Range unit : units)
                    if (unit.contains(a))
                        return unit::getMinAddress;
            return contains(a) ? () -> a : null;
        }
        public AddressIterator getCommentAddressIterator(AddressSetView set, boolean forward) {
            return new AddressIterator() {
                final Iterator<Address> plates = plate.keySet().iterator(), pres = pre.keySet().iterator();
                public boolean hasNext() { return plates.hasNext() || pres.hasNext(); }
                public Address next() { return plates.hasNext() ? plates.next() : pres.next(); }
            };
        }
        public Iterator<AddressRange> iterator() { return List.<AddressRange>of(new Range(base, base.addWrap(0xfffff))).iterator(); }
        public boolean contains(Address a) { return iterator().next().contains(a); }
        public MemoryBlock getBlock(Address a) { return contains(a) ? new Block(".text", false) : null; }
        int place(Address a, int size) throws MemoryAccessException {
            long offset = a.getOffset() - base.getOffset();
            if (offset < 0 || offset > Math.min(page.limit(), 4096) - size)
                throw new MemoryAccessException();
            return (int)offset;
        }
        public short getShort(Address a) throws MemoryAccessException { return page.getShort(place(a, 2)); }
        public int getInt(Address a) throws MemoryAccessException { return page.getInt(place(a, 4)); }
        public long getLong(Address a) throws MemoryAccessException { return page.getLong(place(a, 8)); }
        public Object setBookmark(Address a, String type, String category, String text) { return bookmarks.add(new Bookmark(a, type + category, text)); }
        public void removeBookmarks(String type, String category, TaskMonitor monitor) { bookmarks.removeIf(mark -> mark.category.equals(type + category)); }
    }

    protected Program currentProgram = new State();
    protected TaskMonitor monitor;
    protected abstract void run() throws Exception;
    public File askFile(String title, String button) { return new File(argument); }
    public void println(String message) { System.err.println(message); }
    public Function getFunctionAt(Address a) { return functions.get(a); }
    public String getPlateComment(Address a) { return plate.get(a); }
    public String getPreComment(Address a) { return pre.get(a); }
    public boolean setPlateComment(Address a, String text) { return setComment(plate, a, text); }
    public boolean setPreComment(Address a, String text) { return setComment(pre, a, text); }
    // A comment is read at its exact address, but is set on the code unit that holds the address.
    boolean setComment(Map<Address, String> comments, Address a, String text) {
        CodeUnit unit = currentProgram.getListing().getCodeUnitContaining(a);
        if (unit != null)
            comments.compute(unit.getAddress(), (key, old) -> text);
        return unit != null;
    }
    public Instruction getInstructionContaining(Address a) {
        if (!currentProgram.getMemory().contains(a) || data.stream().anyMatch(range -> range.contains(a)))
            return null;
        for (Range call : calls)
            if (call.contains(a))
                return new Code(call.getMinAddress(), () -> true);
        return new Code(a, () -> false);
    }
    // The tests' ELF files are position-independent.
    public static Long elfBase() { return page.limit() > 0 && page.get(0) == 0x7f ? Long.valueOf(0) : null; }

    static Address at(String hex) { return new At(Long.parseUnsignedLong(hex, 16)); }
    static Range range(String start, String end) { return new Range(at(start), at(end).addWrap(-1)); }

    static void read(String line) throws Exception {
        String[] words = line.split(" ");
        String text = line.split(" ", 3)[2].replace("\\n", "\n");
        switch (words[0]) {
        case "program" -> {
            name = words[1];
            base = at(words[2]);
            page = ByteBuffer.wrap(Files.readAllBytes(Path.of(words[3]))).order(ByteOrder.LITTLE_ENDIAN);
        }
        case "function" -> {
            List<AddressRange> body = new ArrayList<>();
            for (int i = 2; i < words.length; i += 2)
                body.add(range(words[i], words[i + 1]));
            functions.put(at(words[2]), new Named(words[1], at(words[2]), new Body(body)));
        }
        case "call" -> calls.add(range(words[1], words[2]));
        case "data" -> data.add(range(words[1], words[2]));
        case "bookmark" -> bookmarks.add(new Bookmark(at(words[1]), text.startsWith("[") ? "Infoprofstream" : "Info", text));
        default -> (words[0].equals("plate") ? plate : pre).put(at(words[1]), text);
        }
    }

    static void print(String kind, Address a, String text) { System.out.printf("%s %x %s%n", kind, a.getOffset(), text.replace("\n", "\\n")); }

    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[0])))
            read(line);
        argument = arguments[2];
        ((Mock)Class.forName(arguments[1]).getConstructor().newInstance()).run();
        bookmarks.sort(Comparator.comparing(Bookmark::address));
        bookmarks.forEach(mark -> print("bookmark", mark.address, mark.text));
        plate.forEach((a, text) -> print("plate", a, text));
        pre.forEach((a, text) -> print("pre", a, text));
    }
}
