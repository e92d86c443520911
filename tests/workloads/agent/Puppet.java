import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;

/** Runs the static methods that its input names, as "Class.method 1 2", and answers each with "= result". */
public class Puppet {
    public static void main(String[] arguments) throws Exception {
        for (String command : arguments) obey(command);
        if (arguments.length > 0) return;
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String command; (command = input.readLine()) != null; ) obey(command);
    }

    static void obey(String command) throws Exception {
        String[] words = command.split("[ .]");
        Object[] numbers = new Object[words.length - 2];
        for (int i = 0; i < numbers.length; i++) numbers[i] = Integer.valueOf(words[i + 2]);
        for (Method method : Class.forName(words[0]).getDeclaredMethods())
            if (method.getName().equals(words[1])) System.out.println("= " + method.invoke(null, numbers));
    }

    static void collect() {
        System.gc();
    }

    static void spawn(int times) throws Exception {
        for (int i = 0; i < times; i++) new ProcessBuilder("true").start().waitFor();
    }

    /** Returns when a session has begun, for which the agent's thread joins the JVM. */
    static void awaitAgent() {
        while (Thread.getAllStackTraces().keySet().stream().noneMatch(t -> t.getName().equals("weft agent"))) sleep(20);
        sleep(200);
    }

    static void halt() {
        Runtime.getRuntime().halt(0);
    }

    static Thread start(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void sleep(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
