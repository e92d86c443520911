import java.io.BufferedWriter;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.io.Writer;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import jdk.jfr.EventType;
import jdk.jfr.ValueDescriptor;
import jdk.jfr.consumer.RecordedClass;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordedObject;
import jdk.jfr.consumer.RecordedStackTrace;
import jdk.jfr.consumer.RecordedThread;
import jdk.jfr.consumer.RecordingFile;

/** Prints what the JDK's reader finds, as JSON rows for harness/recording.py. A row [N] refers to definition N. */
public class DumpEvents {
    private final Writer out = new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8), 1 << 16);
    private final Map<Object, String> known = new IdentityHashMap<>();
    private final Map<String, Integer> definitions = new HashMap<>();

    public static void main(String[] arguments) throws IOException {
        new DumpEvents().dump(Path.of(arguments[0]));
    }

    private void dump(Path path) throws IOException {
        out.write("[");
        try (RecordingFile file = new RecordingFile(path)) {
            List<Integer> counts = eventsPerChunk(path);
            for (int chunk = 0; chunk < counts.size(); chunk++) {
                for (int i = counts.get(chunk); i > 0; i--) {
                    RecordedEvent event = file.readEvent();
                    out.write("[" + value(event.getEventType()) + "," + chunk + values(event) + "],\n");
                }
            }
            if (file.hasMoreEvents())
                throw new IOException("more events than records");
            out.write(counts.size() + "]");
        }
        out.flush();
    }

    /** RecordingFile does not say where a chunk ends. */
    private static List<Integer> eventsPerChunk(Path path) throws IOException {
        List<Integer> counts = new ArrayList<>();
        try (FileChannel channel = FileChannel.open(path)) {
            ByteBuffer bytes = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
            for (int start = 0, end; start < bytes.limit(); start = end) {
                end = start + (int) bytes.getLong(start + 8);
                int count = 0;
                for (int record = start + 68; record < end; ) {
                    record += varint(bytes.position(record));
                    count += varint(bytes) > 1 ? 1 : 0;
                }
                counts.add(count);
            }
        }
        return counts;
    }

    private static int varint(ByteBuffer bytes) {
        int next = bytes.get();
        return next >= 0 ? next : next & 0x7f | varint(bytes) << 7;
    }

    private String values(RecordedObject object) throws IOException {
        StringBuilder text = new StringBuilder();
        for (ValueDescriptor field : object.getFields())
            text.append(',').append(field(object, field));
        return text.toString();
    }

    private String field(RecordedObject object, ValueDescriptor field) throws IOException {
        Object value = object.getValue(field.getName());
        if (value instanceof Long && (Long) value == Long.MIN_VALUE)
            return "null";
        if ("jdk.jfr.Timestamp".equals(field.getContentType()))
            return nanoseconds(Duration.between(Instant.EPOCH, object.getInstant(field.getName())));
        if ("jdk.jfr.Timespan".equals(field.getContentType()))
            return nanoseconds(object.getDuration(field.getName()));
        return value(value);
    }

    private static String nanoseconds(Duration span) {
        return Long.toString(span.getSeconds() * 1_000_000_000L + span.getNano());
    }

    private String value(Object value) throws IOException {
        if (value == null || value instanceof Boolean || value instanceof Long || value instanceof Integer)
            return String.valueOf(value);
        if (value instanceof Number)
            return value.toString();
        if (value instanceof RecordedClass)
            return quoted(((RecordedClass) value).getString("name"));
        if (!(value instanceof RecordedObject || value instanceof EventType))
            return quoted(value.toString());
        String reference = known.get(value);
        if (reference == null) {
            known.put(value, "null"); // objects of the JDK's recorder can refer to themselves
            known.put(value, reference = "[" + define(definition(value)) + "]");
        }
        return reference;
    }

    private int define(String row) throws IOException {
        Integer index = definitions.get(row);
        if (index == null) {
            definitions.put(row, index = definitions.size());
            out.write("[" + row + "],\n");
        }
        return index;
    }

    private String definition(Object value) throws IOException {
        if (value instanceof EventType)
            return "\"type\"," + quoted(((EventType) value).getName()) + "," + names(((EventType) value).getFields());
        if (value instanceof RecordedStackTrace) {
            StringJoiner frames = new StringJoiner(",", "\"stack\",[", "]");
            for (RecordedFrame frame : ((RecordedStackTrace) value).getFrames()) {
                String row = "\"frame\"," + value(frame.getMethod()) + "," + frame.getLineNumber() + ","
                        + frame.getBytecodeIndex() + "," + quoted(frame.getType());
                frames.add(Integer.toString(define(row)));
            }
            return frames.toString();
        }
        if (value instanceof RecordedMethod) {
            RecordedMethod method = (RecordedMethod) value;
            return "\"method\"," + value(method.getType()) + "," + quoted(method.getName()) + ","
                    + quoted(method.getDescriptor());
        }
        RecordedObject object = (RecordedObject) value;
        return (value instanceof RecordedThread ? "\"thread\"," : "\"object\",") + names(object.getFields()) + values(object);
    }

    private static String names(List<ValueDescriptor> fields) {
        StringJoiner names = new StringJoiner(",", "[", "]");
        fields.forEach(field -> names.add(quoted(field.getName())));
        return names.toString();
    }

    private static String quoted(String text) {
        if (text == null)
            return "null";
        StringBuilder result = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ' || c == '"' || c == '\\')
                result.append(String.format("\\u%04x", (int) c));
            else
                result.append(c);
        }
        return result.append('"').toString();
    }
}
