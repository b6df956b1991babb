// Converts between Ghidra's addresses and profstream's, for the two scripts beside this file.
//
// profstream shows each address at the base that the file itself prefers. Ghidra may have the program
// elsewhere: it loads a position-independent ELF file at 0x100000, and the user may move any program.
import ghidra.app.util.opinion.ElfLoader;
import ghidra.program.model.address.Address;
import ghidra.program.model.listing.Program;
import ghidra.program.model.mem.Memory;
import ghidra.program.model.mem.MemoryAccessException;

final class ProfstreamAddresses
{
    private static final long PAGE_BYTES = 4096;

    final long preferredBase;
    private final Address imageBase;

    ProfstreamAddresses(Program program)
    {
        imageBase = program.getImageBase();
        Long elfBase = ElfLoader.getElfOriginalImageBase(program);
        preferredBase = elfBase != null ? elfBase : baseInPeHeader(program.getMemory());
    }

    // Moving a program leaves the bytes of its header alone. One that has no header is taken as not moved.
    private long baseInPeHeader(Memory memory)
    {
        try {
            if (memory.getShort(imageBase) == 0x5a4d) {
                Address header = imageBase.addWrap(memory.getInt(imageBase.addWrap(0x3c)));
                if (memory.getInt(header) == 0x4550 && memory.getShort(header.addWrap(24)) == 0x20b)
                    return memory.getLong(header.addWrap(48));
                if (memory.getInt(header) == 0x4550)
                    return Integer.toUnsignedLong(memory.getInt(header.addWrap(52)));
            }
            return imageBase.getOffset();
        } catch (MemoryAccessException unmapped) {
            return imageBase.getOffset();
        }
    }

    Address toGhidra(long address)
    {
        return imageBase.addWrap(address - preferredBase);
    }

    // For an offset in the module, which counts from the start of its first page.
    Address offsetToGhidra(long offset)
    {
        return toGhidra((preferredBase & -PAGE_BYTES) + offset);
    }

    long toProfstream(Address address)
    {
        return address.getOffset() - imageBase.getOffset() + preferredBase;
    }
}
