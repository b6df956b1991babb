// Writes this program's functions as a list for `ps-resolve --functions`. See profstream-disassemblers(7).
// @category profstream
import ghidra.app.script.GhidraScript;
import ghidra.program.model.address.Address;
import ghidra.program.model.address.AddressRange;
import ghidra.program.model.listing.Function;
import ghidra.program.model.mem.MemoryBlock;
import java.io.File;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;

public class ProfstreamExportNames extends GhidraScript
{
    private final List<String> lines = new ArrayList<>();
    private ProfstreamAddresses addresses;

    @Override protected void run() throws Exception
    {
        File file = askFile("Function list for profstream", "Save");
        addresses = new ProfstreamAddresses(currentProgram);
        int count = 0;
        for (Function function : currentProgram.getFunctionManager().getFunctions(true)) {
            if (isInFile(function.getEntryPoint())) {
                addFunction(function);
                count++;
            }
        }
        Files.write(file.toPath(), lines);
        println("Wrote " + count + " functions to " + file);
    }

    // Ghidra makes up a block for an ELF file's imports, and overlays have addresses of their own.
    private boolean isInFile(Address address)
    {
        MemoryBlock block = currentProgram.getMemory().getBlock(address);
        return block != null && !block.isOverlay() && !block.getName().equals("EXTERNAL");
    }

    private void addFunction(Function function)
    {
        Address entry = function.getEntryPoint();
        long start = addresses.toProfstream(entry);
        String name = function.getName(true).replaceAll("\\p{Cc}", "?");
        // A default name holds an address, which must be profstream's too.
        if (function.getName().matches("(thunk_)?FUN_\\p{XDigit}+"))
            name = String.format("FUN_%08x", start);
        String piece = String.format("[part of %x]", start);
        for (AddressRange range : function.getBody()) {
            long from = addresses.toProfstream(range.getMinAddress());
            long to = addresses.toProfstream(range.getMaxAddress()) + 1;
            if (range.contains(entry)) {
                addLine(from, start, piece);
                addLine(start, to, name);
            } else {
                addLine(from, to, piece);
            }
        }
    }

    private void addLine(long from, long to, String name)
    {
        if (from != to)
            lines.add(String.format("%08x %x %s", from, to - from, name));
    }
}
